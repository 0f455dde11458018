"""The input topic as it is read: where we are in it, where it ends, and whether it is whole."""

from collections.abc import Collection

from stream_lp.errors import StateError
from stream_lp.kafka.interface import Closeable, Cluster, Offsets, Partition, Records
from stream_lp.service.clock import Clock
from stream_lp.service.formats import Positions, Span
from stream_lp.service.watermarks import Confirmation


class TopicReplacedError(StateError):
    """The input was deleted and made again while it was being read."""


def numbered(offsets: Offsets) -> Positions:
    return {partition.number: offset for partition, offset in offsets.items()}


def named(topic: str, positions: Positions) -> Offsets:
    return {Partition(topic, number): offset for number, offset in positions.items()}


class Source(Closeable):
    """Reads on from the end of a span, and keeps that end up to date. Call `probe` first."""

    def __init__(self, cluster: Cluster, span: Span, clock: Clock) -> None:
        self._cluster, self._span, self._clock = cluster, span, clock
        self._reader = cluster.reader(timestamps=True)
        self._reader.seek(named(span.topic, span.stop))
        self._paused: Collection[int] = set()
        self._probed_at = clock.now()
        #: Where the log ended at the last probe, and how far it could be read: a reader stops at
        #: an open transaction, whose events are still to come.
        self.ends: Positions = {}
        self.readable: Positions = {}

    def probe(self) -> None:
        """Ask the broker where each partition ends, and take on any that are new."""
        span, asked_at = self._span, self._clock.now()
        topic = self._cluster.topic(span.topic)
        if topic.id != span.topic_id:
            raise TopicReplacedError(f"topic {span.topic!r} was deleted and made again")
        if new := {p: 0 for p in topic.partitions if p.number not in span.stop}:
            self._reader.seek(new)
            span.stop |= numbered(new)
        ends = readable = numbered(self._cluster.end_offsets(topic.partitions, committed=False))
        if self.behind(ends):
            readable = numbered(self._cluster.end_offsets(topic.partitions))
        self.ends, self.readable, self._probed_at = ends, readable, asked_at

    def poll(self, timeout: float) -> list[Records]:
        batches = self._reader.poll(timeout)
        self._span.stop |= numbered(self._reader.positions())
        return batches

    def pause(self, partitions: Collection[int]) -> None:
        if partitions != self._paused:
            self._reader.pause([Partition(self._span.topic, number) for number in partitions])
            self._paused = partitions

    def behind(self, ends: Positions) -> set[int]:
        return {number for number, end in ends.items() if self._span.stop[number] < end}

    @property
    def backlog(self) -> set[int]:
        """The partitions that are known to have more to read."""
        return self.behind(self.readable)

    @property
    def lag(self) -> Positions:
        return {n: max(end - self._span.stop[n], 0) for n, end in self.readable.items()}

    @property
    def confirmation(self) -> Confirmation:
        drained = self.ends.keys() - self.behind(self.ends)
        return Confirmation(self._probed_at, self.ends.keys(), drained)

    def close(self) -> None:
        self._reader.close()
