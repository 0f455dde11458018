"""The graph of closed frames.

It holds one running total, one latest time and one last frame for each linked pair. Both scores
follow from these, so nothing is stored for candidate pairs.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_lp.arrays import Nodes, grown
from stream_lp.graph import closing
from stream_lp.graph.adjacency import Adjacency
from stream_lp.graph.changes import CHANGE, CONTACT, VISIT, Changes, file_contacts, plan_visits
from stream_lp.graph.rewards import Rewards
from stream_lp.graph.waiting import Events
from stream_lp.settings import ModelSettings
from stream_lp.threads import run_together, threads_for

_CONTACTS_PER_THREAD = 15_000
_NO_HORIZON = 1 << 62


class Kinds(NamedTuple):
    """How many pairs started, went on, stopped and passed the horizon."""

    innovative: int = 0
    conservative: int = 0
    regressive: int = 0
    expired: int = 0


class Graph:
    """Linked pairs as of the last closed frame."""

    def __init__(self, settings: ModelSettings, threads: int) -> None:
        self.adjacency = Adjacency()
        self.rewards = Rewards.of(settings)
        self.frame = 0
        self.node_count = 0
        self.pair_count = 0
        #: Bounds on the nodes' numbers, which are below it, and on their degrees.
        self.node_limit = self.degree_limit = 0
        self.oldest_time = math.inf
        self.newest_time = -math.inf
        self.horizon = settings.horizon or _NO_HORIZON
        self.keeps_expired = settings.exclude == "ever"
        self._time_sum = 0
        # A node that has the oldest time, and one that has the newest.
        self._oldest_node = self._newest_node = 0
        self._active: Nodes = np.empty(0, np.uint32)
        # Working memory, for each node.
        self._counts = self._places = np.zeros(0, np.uint32)
        self._offsets = [np.zeros(0, np.uint32)] * threads
        self.threads = threads

    @property
    def mean_edge_weight(self) -> float:
        """The mean of LCF's weights; 0 for an empty graph."""
        if not self.pair_count:
            return 0.0
        span = int(self.newest_time - self.oldest_time)
        above_oldest = self._time_sum - self.pair_count * int(self.oldest_time)
        return above_oldest / (self.pair_count * span) if span else 1.0

    def reserve(self, limit: int) -> None:
        """Make room for nodes with numbers below `limit`."""
        self.node_limit = limit
        self.adjacency.reserve_nodes(limit)
        if len(self._counts) < len(self.adjacency.nodes):
            self._counts, self._places = np.zeros((2, len(self.adjacency.nodes)), np.uint32)

    def close(self, events: Events, numbering: int, through: int) -> tuple[Changes, Kinds]:
        """Close every frame up to number `through`, given their events in frame order.

        An event's frame number is its `frame` plus `numbering`.
        """
        nodes, rewards = self.adjacency.nodes, self.rewards.at(through)
        halvings, self.rewards = rewards.halvings - self.rewards.halvings, rewards
        if halvings:
            totals = self.adjacency.slots.total[: self.adjacency.end]
            with np.errstate(all="ignore"):  # Free slots hold anything.
                np.ldexp(totals, -min(halvings, 2000), out=totals)
        changes, tallies = self._visit(events, numbering, through)
        if halvings:
            closing.summarize_all(nodes, self.adjacency.slots, rewards)

        *kinds, links, linked_nodes, time_high, time_low = map(sum, zip(*tallies, strict=True))
        self.frame = through
        self.node_count += linked_nodes
        self.pair_count += links // 2
        self._time_sum += ((time_high << closing.TIME_LOW_BITS) + time_low) // 2
        self._active = changes.visits["node"][changes.visits["active"]]
        if len(changes.visits):
            self._track_extremes(*closing.extremes(nodes, changes.visits))
        return changes, Kinds(*(count // 2 for count in kinds))

    def adopt(self, adjacency: Adjacency, frame: int) -> None:
        """Become the graph that an adjacency of packed segments held after `frame`."""
        self.adjacency, self.frame, self.rewards = adjacency, frame, self.rewards.at(frame)
        nodes, slots = adjacency.nodes, adjacency.slots
        self.reserve(len(nodes))
        closing.summarize_all(nodes, slots, self.rewards)
        self.node_count = int(np.count_nonzero(nodes["degree"]))
        self.pair_count = int(nodes["degree"].sum()) // 2
        self.degree_limit = int(nodes["degree"].max())
        high, low = np.divmod(slots.time.astype(np.int64), 1 << closing.TIME_LOW_BITS)
        self._time_sum = ((int(high.sum()) << closing.TIME_LOW_BITS) + int(low.sum())) // 2
        self._active = np.unique(slots.neighbour[slots.frame == frame])
        self._find_extremes()

    def _visit(
        self, events: Events, numbering: int, through: int
    ) -> tuple[Changes, list[tuple[int, ...]]]:
        """Visit every node that changes. Returns the changes, and each thread's tally."""
        adjacency, nodes, due = self.adjacency, self.adjacency.nodes, self._due(through)
        contacts = np.empty(2 * len(events.src), CONTACT)
        visits = np.empty(min(len(contacts) + len(due), len(nodes)), VISIT)
        visited, bound = plan_visits(nodes, events, due, self._counts, visits)
        threads = threads_for(len(contacts) + bound // 8, _CONTACTS_PER_THREAD, self.threads)
        # Any thread may find all the changes. The places that stay unused cost no memory.
        changes = Changes(visits[:visited], np.empty(threads * bound, CHANGE), self._places)
        file_contacts(events, numbering, self._counts, changes, contacts)
        adjacency.reserve_slots(bound)

        frames = closing.Closing(self.frame, through, self.horizon, self.keeps_expired)
        shared = np.array([adjacency.end, 0])
        common = nodes, adjacency.slots, contacts, changes, frames, self.rewards, shared
        # Rows apart, so that threads do not share a cache line.
        tallies = np.zeros((threads, 4), closing.TALLY)

        def visit_some(thread: int) -> None:
            offsets = self._offsets[thread] = grown(self._offsets[thread], len(nodes))
            closing.close_frames(*common, offsets, tallies[thread], thread * bound)

        run_together(visit_some, threads)
        adjacency.end = shared.item(closing.END)
        return changes, tallies[:, 0].tolist()

    def _due(self, through: int) -> Nodes:
        """The nodes that change even without an event: a pair of theirs stops or expires."""
        if through <= self.horizon:
            return self._active
        nodes = self.adjacency.nodes
        expiring = (nodes["oldest_frame"] <= through - self.horizon) & (nodes["degree"] > 0)
        return np.concatenate([self._active, np.flatnonzero(expiring).astype(np.uint32)])

    def _track_extremes(self, oldest_visited: int, newest_visited: int, degree: int) -> None:
        self.degree_limit = max(self.degree_limit, degree)
        oldest, newest = self.adjacency.nodes["oldest_time"], self.adjacency.nodes["newest_time"]
        if oldest.item(oldest_visited) <= self.oldest_time:
            self._oldest_node, self.oldest_time = oldest_visited, oldest.item(oldest_visited)
        if newest.item(newest_visited) >= self.newest_time:
            self._newest_node, self.newest_time = newest_visited, newest.item(newest_visited)
        held = oldest.item(self._oldest_node), newest.item(self._newest_node)
        if held != (self.oldest_time, self.newest_time):
            self._find_extremes()

    def _find_extremes(self) -> None:
        nodes = self.adjacency.nodes
        linked = nodes["degree"] > 0
        oldest = np.where(linked, nodes["oldest_time"], math.inf)
        newest = np.where(linked, nodes["newest_time"], -math.inf)
        self._oldest_node, self._newest_node = int(oldest.argmin()), int(newest.argmax())
        self.oldest_time = oldest.item(self._oldest_node)
        self.newest_time = newest.item(self._newest_node)
