"""Scores of single pairs, and the best pairs of the whole graph."""

import numpy as np

from stream_lp.arrays import Floats, Hashes, Integers, Nodes, Records
from stream_lp.graph.adjacency import Adjacency
from stream_lp.scoring.formulas import Formula, key_of
from stream_lp.scoring.topk import TopLists


def pair_key(adjacency: Adjacency, ranks: Hashes, formula: Formula, node: int, other: int) -> float:
    """The key of any two nodes, excluded or not, equal to the bit to that in a list."""
    near, far = adjacency.links(node), adjacency.links(other)
    neighbour, values = adjacency.slots.neighbour, formula.values
    common, at_near, at_far = np.intersect1d(neighbour[near], neighbour[far], True, True)
    terms = values[near][at_near] - 2 * formula.origin + values[far][at_far]
    # One by one in order of rank, as a row does where rounding can occur.
    wedge_sum = np.cumsum(terms[np.argsort(ranks[common])])[-1:].sum()
    own = values[near][neighbour[near] == other].sum()
    return float(key_of.py_func(formula, len(common), wedge_sum) + formula.own * own)  # type: ignore[attr-defined]


def best_pairs(lists: TopLists, ranks: Hashes, k: int) -> tuple[Nodes, Records]:
    """The k best pairs: one end of each, and its entry for the other, whose rank is higher.

    A pair among the best k is among both its ends' best k, and each of those ends heads its list
    with such a pair. So the 2k lists with the best heads hold them all.
    """
    nodes = np.flatnonzero(lists.heads["size"])
    heads = lists.entries[:, 0]
    keys = heads["key"][nodes]
    nodes = nodes[_best(keys, ranks, nodes, heads["node"][nodes], 2 * k)]

    rows, places = np.nonzero(np.arange(k) < lists.heads["size"][nodes, None])
    nodes, entries = nodes[rows], lists.entries[nodes[rows], places]
    once = ranks[nodes] < ranks[entries["node"]]
    nodes, entries = nodes[once], entries[once]
    best = _best(entries["key"], ranks, nodes, entries["node"], k)
    return nodes[best].astype(np.uint32), entries[best]


def _best(keys: Floats, ranks: Hashes, ends: Integers, others: Nodes, count: int) -> Integers:
    """The places of the best pairs, by key, then the lower rank, then the higher."""
    least = np.partition(keys, -count)[-count] if len(keys) > count else -np.inf
    places = np.flatnonzero(keys >= least)
    one, other = ranks[ends[places]], ranks[others[places]]
    order = np.lexsort((np.maximum(one, other), np.minimum(one, other), -keys[places]))
    return places[order[:count]]
