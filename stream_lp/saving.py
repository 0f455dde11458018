"""A predictor's state as flat arrays, which are part of the snapshot format.

The arrays describe the graph and not its layout in memory: each pair stands once, and lists are
left out. They therefore fit any `top_k`, scorers, or number of threads.
"""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_lp.arrays import Floats, Integers, Nodes, Records
from stream_lp.errors import DamagedSnapshotError
from stream_lp.events.times import MAX_MS, MIN_MS
from stream_lp.events.window import Window
from stream_lp.graph.adjacency import Adjacency, Slots
from stream_lp.graph.graph import Graph
from stream_lp.graph.ids import NodeIds, buffers_of, from_buffers
from stream_lp.graph.waiting import Events, WaitingEvents
from stream_lp.jit import kernel, subroutine
from stream_lp.threads import run_together

#: Nodes are numbered by their place among the ids. A pair past the horizon has frame 0.
ARRAYS = {
    "frames": np.int64,
    "id_text": np.uint8,
    "id_offsets": np.int64,
    "pair_low": np.uint32,
    "pair_high": np.uint32,
    "pair_total": np.float64,
    "pair_time": np.int64,
    "pair_frame": np.int64,
    "waiting_src": np.uint32,
    "waiting_dst": np.uint32,
    "waiting_time": np.int64,
    "waiting_frame": np.int64,
}
# Above any total that the largest rewards reach, and low enough for sums to stay finite.
_LARGEST_TOTAL = 1e150
_NODES_AT_ONCE = 1 << 14


class Frames(NamedTuple):
    """How many frames are closed and sealed, and what turns a frame's index into its number."""

    closed: int
    sealed: int
    numbering: int


class _Pairs(NamedTuple):
    low: Nodes
    high: Nodes
    total: Floats
    time: Integers
    frame: Integers


def save(
    frames: Frames, ids: NodeIds, graph: Graph, waiting: WaitingEvents, in_use: Nodes
) -> dict[str, NDArray[Any]]:
    pairs, events = _pairs_of(graph), waiting.peek()
    if len(in_use) and in_use[-1] >= len(in_use):
        numbers = np.zeros(graph.node_limit, np.uint32)
        numbers[in_use] = np.arange(len(in_use))
        for ends in pairs.low, pairs.high, events.src, events.dst:
            ends[:] = numbers[ends]
    columns = (np.array(frames), *buffers_of(ids.text(in_use)), *pairs, *events)
    return dict(zip(ARRAYS, columns, strict=True))


def _pairs_of(graph: Graph) -> _Pairs:
    """A copy of each pair. A frame may be waiting for it, so all threads help."""
    nodes, slots = graph.adjacency.nodes, graph.adjacency.slots
    firsts = range(0, len(nodes), _NODES_AT_ONCE)
    counts = [_count_pairs(nodes, slots, first) for first in firsts]
    pairs = _Pairs._make(np.empty(sum(counts), ARRAYS[f"pair_{name}"]) for name in _Pairs._fields)
    shares = iter(list(zip(firsts, accumulate(counts, initial=0), strict=False)))

    def copy_some(_: int) -> None:
        for first, at in shares:
            _copy_pairs(nodes, slots, first, pairs, at)

    run_together(copy_some, min(graph.threads, len(counts)))
    return pairs


def restore(
    state: Mapping[str, NDArray[Any]],
    window: Window,
    ids: NodeIds,
    graph: Graph,
    waiting: WaitingEvents,
) -> Frames:
    """Fill empty parts from a state. Kernels check no bounds, so all is checked here."""
    for name, dtype in ARRAYS.items():
        array = state.get(name)
        _check(array is not None and array.dtype == dtype and array.ndim == 1, name)
    pairs = _Pairs(
        *(np.require(state[f"pair_{name}"], None, ["C", "A", "W"]) for name in _Pairs._fields)
    )
    events = Events(*(np.array(state[f"waiting_{name}"]) for name in Events._fields))
    _check(len(state["frames"]) == len(Frames._fields), "frames")
    frames = Frames(*state["frames"].tolist())
    first, last = window.index(MIN_MS), window.index(MAX_MS) + 1
    _check(0 <= frames.closed <= frames.sealed, "frames")
    _check(first <= 1 - frames.numbering and frames.sealed - frames.numbering <= last, "frames")

    node_count = _restore_ids(state, ids)
    for name, (one, other, *rest) in ("pairs", pairs), ("waiting events", events):
        _check(all(len(column) == len(one) for column in (other, *rest)), name)
        _check(_within(one, 0, node_count - 1) and _within(other, 0, node_count - 1), name)
        _check(not (one == other).any(), name)
    _check(_within(pairs.time, MIN_MS, MAX_MS) and _within(events.time, MIN_MS, MAX_MS), "times")
    _check(_within(pairs.total, -_LARGEST_TOTAL, _LARGEST_TOTAL), "totals")
    _check(_within(pairs.frame, 0 if graph.keeps_expired else 1, frames.closed), "pairs")
    oldest_open = frames.closed + 1 - frames.numbering if frames.sealed else first
    _check(_within(events.frame, oldest_open, last + 1), "waiting events")

    # The horizon may be shorter than the one that the state was saved under.
    linked = pairs.frame > max(frames.closed - graph.horizon, 0)
    if graph.keeps_expired:
        pairs = pairs._replace(frame=pairs.frame * linked)
    elif not linked.all():
        pairs = _Pairs._make(column[linked] for column in pairs)
    graph.adopt(_adjacency_of(pairs, node_count), frames.closed)
    waiting.add(events)
    return frames


def _restore_ids(state: Mapping[str, NDArray[Any]], ids: NodeIds) -> int:
    text, offsets = np.array(state["id_text"]), np.array(state["id_offsets"])
    _check(len(offsets) > 0 and _within(offsets, 0, len(text)), "ids")
    _check(bool((np.diff(offsets) > 0).all()), "ids")
    names = from_buffers(text, offsets)
    try:
        names.validate(full=True)
    except pa.ArrowInvalid:
        _check(False, "ids")
    ids.intern(names)
    _check(len(ids) == len(names), "ids")
    return len(names)


def _adjacency_of(pairs: _Pairs, node_count: int) -> Adjacency:
    adjacency = Adjacency()
    adjacency.reserve_nodes(node_count)
    nodes = adjacency.nodes
    rooms = sum(np.bincount(ends, minlength=len(nodes)) for ends in (pairs.low, pairs.high))
    nodes["room"], nodes["start"] = rooms, np.cumsum(rooms) - rooms
    adjacency.end = 2 * len(pairs.low)
    adjacency.slots = Slots.empty(adjacency.end)
    _check(_link_pairs(nodes, adjacency.slots, pairs, np.full(len(nodes), -1)), "pairs")
    return adjacency


def _within(values: NDArray[Any], least: float, most: float) -> bool:
    return not len(values) or bool(least <= values.min().item() and values.max().item() <= most)


def _check(holds: bool, part: str) -> None:
    if not holds:
        raise DamagedSnapshotError(f"the saved state's {part} do not fit the rest of it")


@kernel
def _count_pairs(nodes: Records, slots: Slots, first: int) -> int:
    count = 0
    for node in range(first, min(first + _NODES_AT_ONCE, len(nodes))):
        for other in slots.neighbour[nodes[node].start : nodes[node].start + nodes[node].size]:
            count += node < other
    return count


@kernel
def _copy_pairs(nodes: Records, slots: Slots, first: int, pairs: _Pairs, at: int) -> None:
    for node in range(first, min(first + _NODES_AT_ONCE, len(nodes))):
        for slot in range(nodes[node].start, nodes[node].start + nodes[node].size):
            if node < slots.neighbour[slot]:
                pairs.low[at], pairs.high[at] = node, slots.neighbour[slot]
                pairs.total[at], pairs.time[at] = slots.total[slot], slots.time[slot]
                pairs.frame[at] = slots.frame[slot]
                at += 1


@subroutine
def _link(nodes: Records, slots: Slots, node: int, other: int, pairs: _Pairs, pair: int) -> None:
    segment, linked = nodes[node], pairs.frame[pair] > 0
    # Pairs in the graph fill a segment from the front, and expired ones from the back.
    expired = segment.size - segment.degree
    slot = segment.start + (segment.degree if linked else segment.room - 1 - expired)
    segment.size += 1
    segment.degree += linked
    slots.neighbour[slot], slots.frame[slot] = other, pairs.frame[pair]
    slots.total[slot], slots.time[slot] = pairs.total[pair] * linked, pairs.time[pair] * linked


@kernel
def _link_pairs(nodes: Records, slots: Slots, pairs: _Pairs, seen_at: Integers) -> bool:
    """Fill the segments. Returns whether no pair stands twice."""
    for pair in range(len(pairs.low)):
        _link(nodes, slots, pairs.low[pair], pairs.high[pair], pairs, pair)
        _link(nodes, slots, pairs.high[pair], pairs.low[pair], pairs, pair)
    for node in range(len(nodes)):
        for other in slots.neighbour[nodes[node].start : nodes[node].start + nodes[node].size]:
            if seen_at[other] == node:
                return False
            seen_at[other] = node
    return True
