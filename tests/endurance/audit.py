"""Reads what a run has published, as a subscriber would, and holds it against the input."""

import json
from collections import deque
from functools import lru_cache

import msgspec
import numpy as np

from stream_lp import LinkPredictor
from tests.endurance.reference import Reference
from tests.kafka.waiting import read_all

TOLERANCE = {"rtol": 1e-6, "atol": 1e-6}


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
    """The input is columns of nodes, times and frame numbers, in order of time."""

    def __init__(self, settings, src, dst, ms, frames):
        self._settings, self._events, self._frames = settings, (src, dst, ms), frames
        self._scores = lru_cache(3)(Reference(settings, src, dst, ms, frames).scores)
        self.frame_records = self.lists = 0

    def check(self, cluster, prefix, last_frame):
        topics = {scorer: f"{prefix}.{scorer}" for scorer in self._settings.scorers}
        subscribers = {
            scorer: (Subscriber(cluster, topic), Subscriber(cluster, topic, committed=False))
            for scorer, topic in topics.items()
        }
        (partition,) = cluster.topic(f"{prefix}.frames").partitions
        records = [json.loads(row[2]) for row in read_all(cluster, partition)]
        self._check_sequence(records, last_frame)
        self.frame_records = len(records)

        # The last record serves again, for whatever lies in the topics after it.
        for record in [*records, records[-1] | {"offsets": dict.fromkeys(topics.values())}]:
            frame = record["frame"]
            expected = self._from_nothing(frame, record["as_of"])
            for scorer, (careful, careless) in subscribers.items():
                offsets, where = record["offsets"][topics[scorer]], f"{scorer}, frame {frame}"
                self._check_scores(careful.read(offsets))
                self._check_best(careful.members, scorer, frame)
                _require_same(careful.members, expected[scorer], where)
                careless.read(offsets)
                _require_same(careless.members, expected[scorer], f"{where}, read uncommitted")

    def _check_sequence(self, records, last_frame):
        src, dst, _ = self._events
        before = 0
        for record in records:
            frame = record["frame"]
            assert frame > before, f"frame {frame} follows frame {before}"
            events = (before < self._frames) & (self._frames <= frame) & (src != dst)
            assert (record["frames"], record["events"]) == (frame - before, events.sum()), record
            before = frame
        assert before == last_frame, f"the last frame is {before}, not {last_frame}"

    def _from_nothing(self, frame, as_of):
        """A new engine's lists, whose ties are exact. It follows no change and no earlier list."""
        predictor = LinkPredictor.from_settings(self._settings, "ms")
        predictor.ingest(*(column[self._frames <= frame] for column in self._events))
        assert predictor.advance(as_of).frame == frame
        rebuilt = LinkPredictor.from_state(self._settings, predictor.state())
        return {
            scorer: {
                listed.node: [entry.node for entry in listed.predictions]
                for chunk in rebuilt.lists(scorer)
                for listed in map(_decode, chunk.values())
            }
            for scorer in self._settings.scorers
        }

    def _check_best(self, members, scorer, frame):
        """By the reference's scores, each node's members are its best candidates, in order."""
        scores, k = self._scores(frame)[0][scorer], self._settings.top_k
        listed = np.full((len(scores), k), -np.inf)
        for node, others in members.items():
            listed[node, : len(others)] = scores[node, others]
        best = np.sort(scores)[:, : -k - 1 : -1]
        np.testing.assert_allclose(listed, best, **TOLERANCE, err_msg=f"{scorer}, frame {frame}")

    def _check_scores(self, lists):
        published, expected = [], []
        for listed in lists:
            scores, linked = self._scores(listed.frame)
            row, known = scores[listed.scorer][listed.node], linked[listed.node]
            assert all(entry.known == known[entry.node] for entry in listed.predictions), listed
            published += [entry.score for entry in listed.predictions]
            expected += [row[entry.node] for entry in listed.predictions]
        np.testing.assert_allclose(published, expected, **TOLERANCE)
        self.lists += len(lists)


def _require_same(held, expected, where):
    for node in held.keys() | expected.keys():
        lists = held.get(node), expected.get(node)
        assert lists[0] == lists[1], f"{where}: node {node} has {lists[0]}, not {lists[1]}"
