"""The kernels that bring lists up to date after a closing.

If pair a-b changes, the scores that change are a's with b and with b's neighbours, and the other
way round. So a's row is computed afresh, and since scores are symmetric, it *offers* its new
scores to the lists of b's neighbours. Most refuse after one look at their head. Where many pairs
change at one hub, it is cheaper to *flood* it: to compute the rows of all its neighbours.

A stale list is written by the one thread that computes its row; any other, under its lock.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_lp.arrays import Hashes, Integers, Nodes, Record, Records
from stream_lp.graph.adjacency import neighbours
from stream_lp.graph.closing import Changes, changes_at
from stream_lp.graph.ids import scramble
from stream_lp.jit import kernel, slicer, subroutine
from stream_lp.scoring import hubs, topk, wedges
from stream_lp.scoring.formulas import Formula, key_of
from stream_lp.scoring.hubs import HubTable
from stream_lp.scoring.wedges import Row, View
from stream_lp.threads import exchange, fetch_add

# Bits of a list's state, which is zero between refreshes.
QUEUED, STALE, FLOODED = 1, 2, 4
# The shared counters, a cache line apart.
QUEUE_LENGTH, NEXT_ROW, COUNTERS = 0, 8, 16

# In wedges: what a row costs besides its wedges, and what an offer costs.
_ROW_COST, _OFFER_COST = 200, 2
_ROWS_AT_ONCE = 8


class Board(NamedTuple):
    """One scorer's lists, and what threads share while they refresh them."""

    lists: topk.TopLists
    locks: NDArray[np.uint16]
    #: A hash of each list's top k, as they stood after the last refresh.
    signatures: Hashes
    #: The lists that may have changed in this refresh.
    queue: Nodes
    counters: Integers
    k: int


@subroutine
def _enqueue(board: Board, node: int, state: int) -> None:
    head = board.lists.heads[node]
    if not head.state:
        board.queue[fetch_add(board.counters, QUEUE_LENGTH, 1)] = node
    head.state |= QUEUED | state


@subroutine
def _spreads(formula: Formula, change: Record) -> bool:
    return formula.feels_stops or not change.stopped


@kernel
def mark_stale(
    view: View,
    formula: Formula,
    board: Board,
    changes: Changes,
    stops_matter: bool,
    hub_set: Integers,
) -> None:
    """Queue the changed pairs' ends, and the neighbours of the hubs worth flooding."""
    for index in range(len(changes.visits)):
        visit = changes.visits[index]
        for change in range(visit.first, visit.last):
            if stops_matter or not changes.pairs[change].stopped:
                _enqueue(board, visit.node, STALE)
                break

    for index in range(len(changes.visits)):
        visit = changes.visits[index]
        around = neighbours(view.nodes, view.slots, visit.node)
        spreading = 0
        for change in range(visit.first, visit.last):
            spreading += _spreads(formula, changes.pairs[change])
        if spreading * _OFFER_COST < _ROW_COST:
            continue
        saving = spreading * _OFFER_COST * len(around)
        for node in around:
            if saving > 0 and not board.lists.heads[node].state & STALE:
                saving -= _ROW_COST + hubs.choose_hubs(view, formula, node, hub_set)[1]
        if saving > 0:
            _enqueue(board, visit.node, FLOODED)
            for node in around:
                _enqueue(board, node, STALE)


@kernel
def fingerprint_rows(
    view: View, formula: Formula, rows: Nodes, hub_set: Integers, fingerprints: Hashes
) -> tuple[int, int]:
    """Find which hubs each row could skip.

    Returns how many rows have any, and the least that all rows cost, in wedges.
    """
    found = cost = 0
    for index in range(len(rows)):
        count, remaining = hubs.choose_hubs(view, formula, rows[index], hub_set)
        cost += _ROW_COST + remaining + count * hubs.HUB_DEGREE
        fingerprints[index] = hubs.fingerprint(hub_set, count)
        found += count > 0
    return found, cost


@subroutine
def _offer(view: View, formula: Formula, board: Board, row: Row, node: int, other: int) -> None:
    """Give `other`'s list its new score for `node`."""
    head = board.lists.heads[other]
    if head.state & STALE:
        return
    key, detail = wedges.read_cell(view, formula, row, node, other)
    # Safe without the lock: a floor only rises, and only this thread can list `node`.
    if key < head.floor and not head.members & topk.member_bit(node):
        return
    while exchange(board.locks, other, 1):
        pass
    entries = board.lists.entries[other]
    before = topk.remove(head, entries, node)
    after = topk.insert(head, entries, view.ranks, key, node, detail)
    if before != after and min(before, after) < board.k:
        _enqueue(board, other, QUEUED)
    exchange(board.locks, other, 0)


@subroutine
def _select(
    view: View, formula: Formula, board: Board, row: Row, node: int, listed: int, in_use: int
) -> None:
    """Fill a cleared list from its finished row, and zero the row."""
    head, entries = board.lists.heads[node], board.lists.entries[node]
    # The old entries go first. They come nearly in order, and turn most others away at once.
    for place in range(listed):
        other = entries[place].node
        if row.cells[other].state:
            key, detail = wedges.read_cell(view, formula, row, node, other)
            topk.insert(head, entries, view.ranks, key, other, detail)
            row.cells[other].state = wedges.EXCLUDED
    floor = head.floor
    for other in row.seen[:in_use]:
        cell = row.cells[other]
        if (
            cell.state >> 32 > 0
            or key_of(formula, cell.state & wedges.COMMON_MASK, cell.wedge_sum) >= floor
        ):
            key, detail = wedges.read_cell(view, formula, row, node, other)
            topk.insert(head, entries, view.ranks, key, other, detail)
            floor = head.floor
        cell.wedge_sum = cell.state = 0


@subroutine
def _score_row(
    view: View,
    formula: Formula,
    board: Board,
    row: Row,
    table: HubTable,
    node: int,
    changed: Records,
    skips_hubs: bool,
) -> None:
    """Compute a node's list, and offer its scores to the nodes beyond its `changed` pairs."""
    segment, head = view.nodes[node], board.lists.heads[node]
    listed = head.size
    topk.clear(head)
    hub_count = hubs.choose_hubs(view, formula, node, table.wanted)[0] if skips_hubs else 0
    if hub_count:
        hubs.fill_table(view, formula, table, hub_count)

    wedges.order_neighbours(view, formula, node, row.order)
    in_use = wedges.mark_pairs(view, row, node)
    for offset in row.order[: segment.degree]:
        slot = segment.start + offset
        near = formula.values[slot] - formula.origin
        if not hubs.note_near_value(table, hub_count, view.slots.neighbour[slot], near):
            in_use = wedges.add_wedges(view, formula, row, slot, in_use)

    if hub_count:
        for index in range(len(changed)):
            in_use = hubs.see(row, _audience(view, formula, board, changed[index]), in_use)
        in_use = hubs.add_hub_wedges(view.ranks, formula, table, hub_count, row, head, in_use)
    for index in range(len(changed)):
        for other in _audience(view, formula, board, changed[index]):
            _offer(view, formula, board, row, node, other)
    _select(view, formula, board, row, node, listed, in_use)


@slicer
def _audience(view: View, formula: Formula, board: Board, change: Record) -> Nodes:
    """The nodes that must be offered a new score because of a changed pair."""
    around = neighbours(view.nodes, view.slots, change.partner)
    needed = _spreads(formula, change) and not board.lists.heads[change.partner].state & FLOODED
    return around if needed else around[:0]


@kernel
def score_rows(
    view: View,
    formula: Formula,
    board: Board,
    row: Row,
    table: HubTable,
    rows: Nodes,
    sharing_hubs: int,
    changes: Changes,
) -> None:
    """Compute rows until none is left. The first `sharing_hubs` of them skip their hubs."""
    while True:
        first = fetch_add(board.counters, NEXT_ROW, _ROWS_AT_ONCE)
        if first >= len(rows):
            break
        for index in range(first, min(first + _ROWS_AT_ONCE, len(rows))):
            node = rows[index]
            changed = changes_at(changes, node)
            _score_row(view, formula, board, row, table, node, changed, index < sharing_hubs)
    hubs.empty_table(view, table)


@kernel
def raise_origin(view: View, board: Board, rise: float) -> None:
    """Rescore all LCF lists for a later oldest time, from their keys alone.

    A key is |C| S, and S falls by 2 |C| rise. So every key falls by at least 2 rise, and so can
    the floor.
    """
    for node in range(len(board.lists.heads)):
        head, entries = board.lists.heads[node], board.lists.entries[node]
        listed = head.size
        head.floor, head.members, head.size = head.floor - 2 * rise, 0, 0
        moved = False
        for place in range(listed):
            other, detail = entries[place].node, entries[place].detail
            common = np.int64(detail >> 1)
            wedge_sum = np.rint(entries[place].key / common)
            if wedge_sum >= 2.0**51:  # The division may have lost digits.
                _enqueue(board, node, STALE)
            key = common * (wedge_sum - 2 * common * rise)
            moved |= topk.insert(head, entries, view.ranks, key, other, detail) != place
        if moved:
            _enqueue(board, node, QUEUED)


@kernel
def pick_stale(board: Board, rows: Nodes) -> int:
    count = 0
    for node in board.queue[: board.counters[QUEUE_LENGTH]]:
        rows[count] = node
        count += board.lists.heads[node].state & STALE > 0
    return count


@kernel
def settle(board: Board, changed: Nodes, changed_count: int) -> int:
    """Empty the queue of all but the lists that ran short, and note those whose top k changed."""
    short = 0
    for node in board.queue[: board.counters[QUEUE_LENGTH]]:
        head = board.lists.heads[node]
        if topk.is_short(head, board.k):
            board.queue[short] = node
            short += 1
            continue
        head.state = 0
        signature = np.uint64(0)
        for place in range(min(head.size, board.k)):
            # The terms are independent, so they are worked out side by side.
            signature += scramble(
                np.uint64((place + 1) << 32 | board.lists.entries[node, place].node)
            )
        changed[changed_count] = node
        changed_count += signature != board.signatures[node]
        board.signatures[node] = signature
    board.counters[QUEUE_LENGTH] = short
    return changed_count
