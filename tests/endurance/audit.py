"""Reads what a run has published, as a subscriber would, and holds it against the input."""

import json
import math
from collections import deque
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

import msgspec
import numpy as np

from stream_lp import LinkPredictor
from tests.endurance.reference import Reference
from tests.kafka.waiting import read_all

TOLERANCE = {"rtol": 1e-6, "atol": 1e-6}

_EXACT = {"event", "lcf"}


class Prediction(msgspec.Struct):
    node: int
    score: float
    known: bool


class List(msgspec.Struct):
    node: int
    scorer: str
    frame: int
    predictions: list[Prediction]


_decode = msgspec.json.Decoder(List, strict=False).decode


class Subscriber:
    """One scorer's table of lists."""

    def __init__(self, cluster, topic, committed=True):
        partitions = cluster.topic(topic).partitions
        self._unread = {str(p.number): deque(read_all(cluster, p, committed)) for p in partitions}
        self.members = {}

    def read(self, offsets=None):
        """Apply the records before the offsets, or all, and return the lists among them."""
        lists = []
        for number, unread in self._unread.items():
            while unread and (offsets is None or unread[0][0] < offsets.get(number, 0)):
                _, key, value, _ = unread.popleft()
                if value is None:
                    self.members.pop(int(key), None)
                else:
                    lists.append(_decode(value))
                    self.members[int(key)] = [entry.node for entry in lists[-1].predictions]
        return lists


class Audit:
    """The input is columns of nodes, times and frame numbers, in order of time, and controls."""

    def __init__(self, settings, src, dst, ms, frames, controls=()):
        self._settings, self._events, self._frames = settings, (src, dst, ms), frames
        self._controls = controls
        self._scores = lru_cache(3)(self._reference_scores)
        # What blend has learned cannot be had from nothing, so its match is an unbroken run.
        self._unbroken = LinkPredictor.from_settings(settings, "ms")
        self.frame_records = self.lists = self.events = 0

    def check(self, cluster, prefix, last_frame):
        topics = {scorer: f"{prefix}.{scorer}" for scorer in self._settings.scorers}
        subscribers = {
            scorer: (Subscriber(cluster, topic), Subscriber(cluster, topic, committed=False))
            for scorer, topic in topics.items()
        }
        (partition,) = cluster.topic(f"{prefix}.frames").partitions
        records = [json.loads(row[2]) for row in read_all(cluster, partition)]
        obeyed = [r["recovery"]["progress"]["control"]["input"]["stop"]["0"] for r in records]
        self._check_sequence(records, obeyed, last_frame)
        self.frame_records = len(records)

        # The last record serves again, for whatever lies in the topics after it.
        records.append(records[-1] | {"offsets": dict.fromkeys(topics.values())})
        cuts = pairwise([0, *obeyed, len(self._controls)])
        for record, (before, count) in zip(records, cuts, strict=True):
            frame = record["frame"]
            expected = self._go_on(frame, record["as_of"], self._controls[before:count])
            expected |= self._from_nothing(frame, record["as_of"], count)
            deletions = {self._deleted(some) for some in range(before, count + 1)}
            for scorer, (careful, careless) in subscribers.items():
                offsets, where = record["offsets"][topics[scorer]], f"{scorer}, frame {frame}"
                lists = careful.read(offsets)
                self.lists += len(lists)
                if scorer in _EXACT:
                    self._check_scores(lists, deletions)
                    self._check_best(careful.members, scorer, frame, count)
                self._check_controls(careful.members, count, where)
                _require_same(careful.members, expected[scorer], where)
                careless.read(offsets)
                _require_same(careless.members, expected[scorer], f"{where}, read uncommitted")

    def _check_sequence(self, records, obeyed, last_frame):
        src, dst, _ = self._events
        before = 0
        for record, count in zip(records, obeyed, strict=True):
            frame, deleted = record["frame"], self._deleted(count)
            assert frame > before, f"frame {frame} follows frame {before}"
            events = (before < self._frames) & (self._frames <= frame) & (src != dst)
            events &= ~np.isin(src, deleted) & ~np.isin(dst, deleted)
            assert (record["frames"], record["events"]) == (frame - before, events.sum()), record
            self.events += record["events"]
            before = frame
        assert before == last_frame, f"the last frame is {before}, not {last_frame}"

    def _go_on(self, frame, as_of, controls):
        rows = (self._unbroken.frame < self._frames) & (self._frames <= frame)
        self._unbroken.control(controls)
        self._unbroken.ingest(*(column[rows] for column in self._events))
        self._unbroken.advance(as_of)
        return _members(self._unbroken, set(self._settings.scorers) - _EXACT)

    def _from_nothing(self, frame, as_of, count):
        """A new engine's lists, whose ties are exact. It follows no change and no earlier list."""
        settings = replace(self._settings, scorers=_EXACT.intersection(self._settings.scorers))
        predictor = LinkPredictor.from_settings(settings, "ms")
        predictor.ingest(*(column[self._frames <= frame] for column in self._events))
        assert predictor.advance(as_of).frame == frame
        predictor.control(self._controls[:count])
        return _members(LinkPredictor.from_state(settings, predictor.state()), settings.scorers)

    def _deleted(self, count):
        return tuple(node for action, node, _ in self._controls[:count] if action == "delete")

    def _hidden(self, count):
        """The (node, candidate) pairs that so many controls forbid."""
        last = {
            (action.removeprefix("un"), *ends): action for action, *ends in self._controls[:count]
        }
        hidden = {
            (node, other) for (_, node, other), it in last.items() if it in ("block", "dismiss")
        }
        return hidden | {(other, node) for (_, node, other), it in last.items() if it == "block"}

    def _reference_scores(self, frame, deleted):
        return Reference(self._settings, *self._events, self._frames, deleted).scores(frame)

    def _check_controls(self, members, count, where):
        hidden, deleted = self._hidden(count), set(self._deleted(count))
        for node, others in members.items():
            assert deleted.isdisjoint([node, *others]), f"{where}: {node} has {others}"
            assert hidden.isdisjoint((node, other) for other in others), f"{where}: {node}"

    def _check_best(self, members, scorer, frame, count):
        """By the reference's scores, each node's members are its best candidates, in order."""
        scores, k = (
            self._scores(frame, self._deleted(count))[0][scorer].copy(),
            self._settings.top_k,
        )
        for pair in self._hidden(count):
            scores[pair] = -np.inf
        listed = np.full((len(scores), k), -np.inf)
        for node, others in members.items():
            listed[node, : len(others)] = scores[node, others]
        best = np.sort(scores)[:, : -k - 1 : -1]
        np.testing.assert_allclose(listed, best, **TOLERANCE, err_msg=f"{scorer}, frame {frame}")

    def _check_scores(self, lists, deletions):
        """A list between two frames may have been sent before or after any deletion there."""
        for deleted in sorted(deletions, key=len, reverse=True):
            lists = [listed for listed in lists if not self._is_right(listed, deleted)]
        assert not lists, f"wrong scores: {lists[0]}"

    def _is_right(self, listed, deleted):
        scores, linked = self._scores(listed.frame, deleted)
        row, known = scores[listed.scorer][listed.node], linked[listed.node]
        return all(
            entry.known == known[entry.node]
            and math.isclose(entry.score, row[entry.node], rel_tol=1e-6, abs_tol=1e-6)
            for entry in listed.predictions
        )


def _members(predictor, scorers):
    return {
        scorer: {
            listed.node: [entry.node for entry in listed.predictions]
            for chunk in predictor.lists(scorer)
            for listed in map(_decode, chunk.values())
        }
        for scorer in scorers
    }


def _require_same(held, expected, where):
    for node in held.keys() | expected.keys():
        lists = held.get(node), expected.get(node)
        assert lists[0] == lists[1], f"{where}: node {node} has {lists[0]}, not {lists[1]}"
