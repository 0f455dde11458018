"""The input and control topics as they are read: where we are in them, and where they end.

One reader serves both, so a control ends a poll as promptly as an event does.
"""

import math
from collections import deque
from collections.abc import Collection
from contextlib import suppress

from stream_lp.errors import StateError
from stream_lp.kafka.errors import AuthorizationError
from stream_lp.kafka.interface import Closeable, Cluster, Offsets, Partition, Records
from stream_lp.service.clock import Clock
from stream_lp.service.formats import Positions, Progress, Span
from stream_lp.service.watermarks import Confirmation

_RETENTION_SECONDS = 30.0


class TopicReplacedError(StateError):
    """A topic was deleted, and perhaps made again, while it was being read."""


def numbered(offsets: Offsets) -> Positions:
    return {partition.number: offset for partition, offset in offsets.items()}


def named(topic: str, positions: Positions) -> Offsets:
    return {Partition(topic, number): offset for number, offset in positions.items()}


class Tail:
    """What lies between the end of a span and the end of its topic."""

    def __init__(self, span: Span) -> None:
        self.span = span
        #: Where the log ended at the last probe, and how far it could be read: a reader stops at
        #: an open transaction, whose records are still to come.
        self.ends: Positions = {}
        self.readable: Positions = {}

    def own(self, offsets: Offsets) -> Positions:
        return {p.number: offset for p, offset in offsets.items() if p.topic == self.span.topic}

    def behind(self, ends: Positions) -> set[int]:
        return {number for number, end in ends.items() if self.span.stop[number] < end}

    @property
    def backlog(self) -> set[int]:
        """The partitions that are known to have more to read."""
        return self.behind(self.readable)

    @property
    def lag(self) -> Positions:
        return {n: max(end - self.span.stop[n], 0) for n, end in self.readable.items()}


class Source(Closeable):
    """Reads on from the ends of the spans, and keeps those up to date. Call `probe` first."""

    def __init__(self, cluster: Cluster, progress: Progress, clock: Clock, batch_size: int) -> None:
        self._cluster, self._clock, self._batch_size = cluster, clock, batch_size
        self._tails = self.input, self.control = Tail(progress.input), Tail(progress.control.input)
        self._reader = cluster.reader(timestamps=True)
        for tail in self._tails:
            self._reader.seek(named(tail.span.topic, tail.span.stop))
        self._paused: Collection[int] = set()
        #: Input that has been fetched but counts as unread.
        self._queues: dict[int, deque[Records]] = {}
        self._probed_at = self._retention_at = clock.now()
        #: What retention had left of the input when last asked, and how long it keeps records.
        self.starts: Positions = {}
        self.retention_seconds = math.nan

    def probe(self) -> None:
        """Ask the broker where each partition ends, and take on any that are new."""
        asked_at, partitions = self._clock.now(), self._partitions()
        ends = readable = self._cluster.end_offsets(partitions, committed=False)
        if any(tail.behind(tail.own(ends)) for tail in self._tails):
            readable = self._cluster.end_offsets(partitions)
        for tail in self._tails:
            tail.ends, tail.readable = tail.own(ends), tail.own(readable)
        self._probed_at = asked_at
        if asked_at >= self._retention_at:
            self._retention_at = asked_at + _RETENTION_SECONDS
            self._probe_retention()

    def poll(self, timeout: float) -> tuple[list[Records], list[Records]]:
        """The next records of the input, and of the control topic."""
        topic, queues, controls = self.input.span.topic, self._queues, []
        self._reader.pause([Partition(topic, number) for number in {*self._paused, *queues}])
        for records in self._reader.poll(0 if queues.keys() - self._paused else timeout):
            if records.partition.topic == topic:
                queues[records.partition.number] = deque(records.pieces(self._batch_size))
            else:
                controls.append(records)
        events = [queue.popleft() for number, queue in queues.items() if number not in self._paused]
        self._queues = {number: queue for number, queue in queues.items() if queue}
        positions = self._reader.positions()
        for tail in self._tails:
            tail.span.stop |= tail.own(positions)
        self.input.span.stop |= {n: queue[0].offsets[0] for n, queue in self._queues.items()}
        return events, controls

    def put_back(self, records: Records) -> None:
        """Count some input of the last poll as unread."""
        self._queues.setdefault(records.partition.number, deque()).appendleft(records)
        self.input.span.stop[records.partition.number] = records.offsets[0]

    def pause(self, partitions: Collection[int]) -> None:
        """Leave out exactly these partitions of the input."""
        self._paused = partitions

    @property
    def confirmation(self) -> Confirmation:
        ends = self.input.ends
        return Confirmation(self._probed_at, ends.keys(), ends.keys() - self.input.behind(ends))

    def close(self) -> None:
        self._reader.close()

    def _partitions(self) -> list[Partition]:
        found = self._cluster.describe([tail.span.topic for tail in self._tails])
        for span in (tail.span for tail in self._tails):
            if span.topic not in found or found[span.topic].id != span.topic_id:
                raise TopicReplacedError(f"topic {span.topic!r} was deleted")
            if new := {p: 0 for p in found[span.topic].partitions if p.number not in span.stop}:
                self._reader.seek(new)
                span.stop |= numbered(new)
        return [partition for topic in found.values() for partition in topic.partitions]

    def _probe_retention(self) -> None:
        topic = self.input.span.topic
        self.starts = numbered(self._cluster.start_offsets(named(topic, self.input.ends)))
        with suppress(AuthorizationError):  # Reading needs no right to see the topic's settings.
            ms = int(self._cluster.topic_config(topic)["retention.ms"])
            self.retention_seconds = math.inf if ms < 0 else ms / 1000
