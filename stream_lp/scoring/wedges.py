"""One node's row of scores: a sum over its wedges u-z-v, into a dense accumulator.

A row costs the degrees of the node's neighbours, added up. Its `cells` are zero before and after,
and `seen` lists those in use, the node itself and its neighbours first.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_lp.arrays import Hashes, Integers, Nodes, Records, record
from stream_lp.graph.adjacency import Slots, neighbours
from stream_lp.graph.rewards import grain_at
from stream_lp.jit import subroutine
from stream_lp.scoring.formulas import Formula, key_of

#: The low half of `state` counts common neighbours. The high half is zero for a stranger,
#: negative for a node that is no candidate, and else one more than a neighbour's slot offset.
CELL = record(wedge_sum=np.float64, state=np.int64)
EXCLUDED = -1 << 32
COMMON_MASK = (1 << 32) - 1
# Half of what a float holds exactly, so that unequal sums also have unequal keys.
_EXACT_GRAINS = 2.0**52


class View(NamedTuple):
    """The graph as scoring reads it."""

    nodes: Records
    slots: Slots
    ranks: Hashes
    #: A pair is excluded if its last frame is this or later.
    excluded_from: int


class Row(NamedTuple):
    """One thread's working memory."""

    cells: Records
    seen: Nodes
    order: Integers


@subroutine
def is_exact(view: View, formula: Formula, node: int) -> bool:
    """Whether all of a row's sums are free of rounding, and so the same in any order."""
    segment = view.nodes[node]
    bound, oldest_frame = 0.0, segment.oldest_frame
    for slot in range(segment.start, segment.start + segment.degree):
        middle = view.slots.neighbour[slot]
        bound += abs(formula.values[slot] - formula.origin) + formula.peaks[middle] - formula.origin
        oldest_frame = min(oldest_frame, view.nodes[middle].oldest_frame)
    return bool(
        segment.degree == 0 or bound < _EXACT_GRAINS * grain_at(formula.grains, oldest_frame)
    )


@subroutine
def order_neighbours(view: View, formula: Formula, node: int, order: Integers) -> None:
    """Put a node's slot offsets in an order in which its sums do not depend on the history."""
    middles = neighbours(view.nodes, view.slots, node)
    for offset in range(len(middles)):
        order[offset] = offset
    if len(middles) <= 2 or is_exact(view, formula, node):
        return
    # Shell's sort, by rank: numpy's would allocate.
    gap = len(middles)
    while gap > 1:
        gap = max(gap * 2 // 5, 1)
        for unsorted in range(gap, len(middles)):
            moving, at = order[unsorted], unsorted
            rank = view.ranks[middles[moving]]
            while at >= gap and view.ranks[middles[order[at - gap]]] > rank:
                order[at] = order[at - gap]
                at -= gap
            order[at] = moving


@subroutine
def mark_pairs(view: View, row: Row, node: int) -> int:
    """Start a row with the node's own pairs. Returns how many cells are in use."""
    segment = view.nodes[node]
    for offset in range(segment.size):
        slot = np.uint64(segment.start + offset)
        other = view.slots.neighbour[slot]
        excluded = view.slots.frame[slot] >= view.excluded_from
        row.cells[other].state = EXCLUDED if excluded else (offset + 1) << 32
        row.seen[offset] = other
    row.cells[node].state = EXCLUDED
    row.seen[segment.size] = node
    return int(segment.size + 1)


@subroutine
def add_wedges(view: View, formula: Formula, row: Row, slot: int, in_use: int) -> int:
    """Add the wedges through the neighbour in `slot`. Returns how many cells are in use."""
    middle = view.nodes[view.slots.neighbour[slot]]
    near = formula.values[slot] - 2 * formula.origin
    count = np.uint64(in_use)
    for far in range(np.uint64(middle.start), np.uint64(middle.start + middle.degree)):
        other = view.slots.neighbour[far]
        cell = row.cells[other]
        state = cell.state
        # Always written and sometimes kept: a branch here would be mispredicted all the time.
        row.seen[count] = other
        count += np.uint64(state == 0)
        cell.state = state + 1
        cell.wedge_sum += near + formula.values[far]
    return np.int64(count)  # type: ignore[return-value]


@subroutine
def read_cell(view: View, formula: Formula, row: Row, node: int, other: int) -> tuple[float, int]:
    """A finished cell's key, which is minus infinity if it is no candidate, and its detail."""
    cell = row.cells[other]
    common, link = cell.state & COMMON_MASK, cell.state >> 32
    key = key_of(formula, common, cell.wedge_sum)
    if link > 0 and (common or formula.own):
        return key + formula.own * formula.values[view.nodes[node].start + link - 1], 2 * common + 1
    return (key if link == 0 and common else -math.inf), 2 * common
