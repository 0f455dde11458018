"""The kernels that close frames.

They close one frame or a million alike: a node is visited once, and its pairs go through their
events in frame order. Both ends of a pair do the same sums, so a visit writes to one node only.
A visit costs the node's degree plus its events; empty frames cost nothing.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_lp.arrays import Nodes, Record, Records, record
from stream_lp.graph.adjacency import Slots, move_segment, room_for, swap_slots
from stream_lp.graph.rewards import Rewards, earn, has_faded
from stream_lp.graph.waiting import Events
from stream_lp.jit import kernel, slicer, subroutine

#: An event as one of its ends sees it.
CONTACT = record(time=np.int64, frame=np.int64, partner=np.uint32)
#: A pair that changed, as one of its ends sees it. If it only `stopped`, its time is as it was.
CHANGE = record(partner=np.uint32, stopped=np.bool_)
#: A visited node and its range of changes. It is `active` if it has an event in the last frame.
VISIT = record(first=np.int64, last=np.int64, node=np.uint32, active=np.bool_)
#: What a closing added to the graph's sums. Pairs are counted at both ends.
TALLY = record(
    innovative=np.int64,
    conservative=np.int64,
    regressive=np.int64,
    expired=np.int64,
    links=np.int64,
    nodes=np.int64,
    largest_degree=np.int64,
    # The sum of all pairs' times outgrows 64 bits, so it comes in two parts.
    time_high=np.int64,
    time_low=np.int64,
)
TIME_LOW_BITS = 24


class Closing(NamedTuple):
    """Which frames close: those after `previous`, up to and including `through`."""

    previous: int
    through: int
    horizon: int
    keeps_expired: bool


class Changes(NamedTuple):
    """The pairs that a closing changed, from both ends. Valid until the next closing."""

    visits: Records
    pairs: Records
    #: Each visited node's place in `visits`. The other nodes' entries mean nothing.
    places: NDArray[np.int32]


NO_CHANGES = Changes(np.empty(0, VISIT), np.empty(0, CHANGE), np.empty(0, np.int32))


@slicer
def changes_at(changes: Changes, node: int) -> Records:
    """The changed pairs of one node."""
    if len(changes.visits) and changes.places[node] < len(changes.visits):
        visit = changes.visits[changes.places[node]]
        if visit.node == node:
            return changes.pairs[visit.first : visit.last]
    return changes.pairs[:0]


@subroutine
def _count(nodes: Records, node: int, visits: Records, visited: int) -> int:
    if nodes[node].events == 0:
        visits[visited].node = node
        visited += 1
    nodes[node].events += 1
    return visited


@subroutine
def _file(segment: Record, contacts: Records, partner: int, time: int, frame: int) -> None:
    contact = contacts[segment.events]
    contact.partner, contact.time, contact.frame = partner, time, frame
    segment.events += 1


@kernel
def group_by_node(
    nodes: Records, events: Events, due: Nodes, numbering: int, visits: Records, contacts: Records
) -> tuple[int, int]:
    """List the nodes to visit, `due` ones included, and sort the events by node, stably.

    Returns the number of visits and a bound on both the changes and the free slots that they need.
    """
    visited = 0
    for row in range(len(events.src)):
        visited = _count(nodes, events.src[row], visits, visited)
        visited = _count(nodes, events.dst[row], visits, visited)
    for node in due:
        visited = _count(nodes, node, visits, visited)
    for node in due:
        nodes[node].events -= 1

    filed = slots_needed = 0
    for index in range(visited):
        visit = visits[index]
        segment = nodes[visit.node]
        visit.first, visit.last = filed, filed + segment.events
        slots_needed += room_for(segment.size + min(segment.events, len(nodes)))
        segment.events, filed = filed, visit.last

    for row in range(len(events.src)):
        time, frame = events.time[row], events.frame[row] + numbering
        _file(nodes[events.src[row]], contacts, events.dst[row], time, frame)
        _file(nodes[events.dst[row]], contacts, events.src[row], time, frame)
    return visited, slots_needed


@subroutine
def _add_time(tally: Record, time: float, sign: int) -> None:
    tally.time_high += sign * (np.int64(time) >> TIME_LOW_BITS)
    tally.time_low += sign * (np.int64(time) & ((1 << TIME_LOW_BITS) - 1))


@subroutine
def _pass_silence(
    slots: Slots, slot: int, until: int, closing: Closing, rewards: Rewards, tally: Record
) -> bool:
    """Take a pair of the graph through eventless frames up to `until`. False if it expires."""
    last = slots.frame[slot]
    if closing.previous <= last < until:
        slots.total[slot] = earn(rewards, slots.total[slot], rewards.regressive, last + 1)
        tally.regressive += 1
    if until - last < closing.horizon:
        return True
    tally.expired += 1
    _add_time(tally, slots.time[slot], -1)
    slots.total[slot] = slots.time[slot] = slots.frame[slot] = 0
    return False


@subroutine
def _meet(
    slots: Slots, slot: int, contact: Record, closing: Closing, rewards: Rewards, tally: Record
) -> None:
    """Apply one event to its pair. A pair outside the graph has frame 0."""
    last = slots.frame[slot]
    linked = last > 0 and _pass_silence(slots, slot, contact.frame - 1, closing, rewards, tally)
    if last != contact.frame:
        if linked and last == contact.frame - 1:
            reward = rewards.conservative
            tally.conservative += 1
        else:
            reward = rewards.innovative
            tally.innovative += 1
        slots.total[slot] = earn(rewards, slots.total[slot], reward, contact.frame)
        slots.frame[slot] = contact.frame
    if not linked or contact.time > slots.time[slot]:
        _add_time(tally, slots.time[slot], -1)
        _add_time(tally, contact.time, 1)
        slots.time[slot] = contact.time


@subroutine
def _summarize(slots: Slots, segment: Record) -> None:
    oldest, newest, largest, frame = math.inf, -math.inf, 0.0, np.iinfo(np.int64).max
    for slot in range(np.uint64(segment.start), np.uint64(segment.start + segment.degree)):
        oldest, newest = min(oldest, slots.time[slot]), max(newest, slots.time[slot])
        largest, frame = max(largest, abs(slots.total[slot])), min(frame, slots.frame[slot])
    segment.oldest_time, segment.newest_time = oldest, newest
    segment.largest_total, segment.oldest_frame = largest, frame


@subroutine
def _meet_all(
    slots: Slots,
    segment: Record,
    contacts: Records,
    offsets: NDArray[np.int32],
    end: int,
    closing: Closing,
    rewards: Rewards,
    tally: Record,
) -> int:
    """Apply a node's events, and return the new end of the columns."""
    # `offsets` is never cleared: an entry counts only if its slot points back at it.
    known = slots.neighbour[segment.start : segment.start + segment.size]
    for offset in range(len(known)):
        offsets[known[offset]] = offset
    for index in range(len(contacts)):
        partner = contacts[index].partner
        offset = offsets[partner]
        if offset >= segment.size or slots.neighbour[segment.start + offset] != partner:
            if segment.size == segment.room:
                if segment.start + segment.room != end:
                    move_segment(slots, segment, end)
                segment.room = room_for(segment.size)
                end = segment.start + segment.room
            offset = offsets[partner] = segment.size
            segment.size += 1
            slot = segment.start + offset
            slots.neighbour[slot] = partner
            slots.total[slot] = slots.time[slot] = slots.frame[slot] = 0
        _meet(slots, segment.start + offset, contacts[index], closing, rewards, tally)
    return end


@kernel
def close_frames(
    nodes: Records,
    slots: Slots,
    end: int,
    contacts: Records,
    changes: Changes,
    closing: Closing,
    rewards: Rewards,
    tallies: Records,
) -> tuple[int, int, int]:
    """Visit each node. Its range of contacts is replaced by its range of changes.

    Returns the new end of the columns and the visited nodes with the oldest and newest times.
    """
    visits, tally = changes.visits, tallies[0]
    changed = 0
    oldest = newest = -1
    for index in range(len(visits)):
        visit = visits[index]
        segment = nodes[visit.node]
        segment.events = 0
        if visit.last > visit.first:
            own = contacts[visit.first : visit.last]
            end = _meet_all(slots, segment, own, changes.places, end, closing, rewards, tally)

        visit.first, visit.active = changed, False
        degree = 0
        for slot in range(segment.start, segment.start + segment.size):
            last = slots.frame[slot]
            linked = last > 0
            if linked and (last >= closing.previous or closing.through - last >= closing.horizon):
                linked = _pass_silence(slots, slot, closing.through, closing, rewards, tally)
                changes.pairs[changed].partner = slots.neighbour[slot]
                changes.pairs[changed].stopped = linked and last == closing.previous
                changed += 1
                visit.active |= last == closing.through
            if linked:
                if slot != segment.start + degree:
                    swap_slots(slots, slot, segment.start + degree)
                degree += 1
        visit.last = changed

        tally.links += degree - segment.degree
        tally.nodes += (degree > 0) - (segment.degree > 0)
        tally.largest_degree = max(tally.largest_degree, degree)
        segment.degree = degree
        if not closing.keeps_expired:
            segment.size = degree
        _summarize(slots, segment)
        if oldest < 0 or segment.oldest_time < nodes[oldest].oldest_time:
            oldest = visit.node
        if newest < 0 or segment.newest_time > nodes[newest].newest_time:
            newest = visit.node

    for index in range(len(visits)):
        changes.places[visits[index].node] = index
    return end, oldest, newest


@kernel
def summarize_all(nodes: Records, slots: Slots, rewards: Rewards) -> None:
    """Zero the totals that have faded, and bring every node's extremes up to date."""
    for node in range(len(nodes)):
        segment = nodes[node]
        for slot in range(segment.start, segment.start + segment.degree):
            if has_faded(rewards, slots.frame[slot]):
                slots.total[slot] = 0
        _summarize(slots, segment)
