"""The pipeline that a user would write: confluent-kafka, msgspec and the sparse product.

It publishes each frame's changed lists and a frame record in one transaction, as we do. It is
told every id beforehand, keeps no snapshots, and reports the upkeep of its matrices, for which it
is not charged.
"""

import gc
import time

import msgspec
import numpy as np
from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, Producer, TopicPartition

from benchmarks.harness import Answers
from benchmarks.peer import ALPHA, TOP_K, Integers, NodeList, Prediction, SparsePeer
from stream_lp.events.times import format_ms
from stream_lp.events.window import Window

CONSUMER = {
    "group.id": "benchmark",
    "enable.auto.commit": False,
    "isolation.level": "read_committed",
    "fetch.queue.backoff.ms": 5,
}
PRODUCER = {
    "compression.type": "lz4",
    "batch.size": 900 << 10,
    "queue.buffering.max.messages": 0,
    "retry.backoff.ms": 2,
    "log_level": 3,
}


class Event(msgspec.Struct, gc=False):
    src: int
    dst: int
    ts: int


def consumer_of(address: str, topic: str, partitions: int = 1) -> Consumer:
    consumer = Consumer({"bootstrap.servers": address, **CONSUMER})
    consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in range(partitions)])
    return consumer


def next_values(consumer: Consumer) -> list[bytes]:
    """All that has arrived, as soon as anything has."""
    first = consumer.consume(1, 300)
    if not first:
        raise TimeoutError("no record came")
    return list(map(Message.value, first + consumer.consume(100_000, 0)))


class Pipeline:
    def __init__(self, address: str, prefix: str, window: str, ids: Integers) -> None:
        self._consumer = consumer_of(address, f"{prefix}.input")
        self._producer = Producer(
            {"bootstrap.servers": address, "transactional.id": prefix, **PRODUCER}
        )
        self._producer.init_transactions()
        self._prefix, self._window, self._ids = prefix, Window(window), ids
        self._names = np.array(list(map(str, ids)), object)
        self._scorer = SparsePeer(len(ids))
        self._members = np.full((len(ids), TOP_K), -1, np.int32)
        self._scores = np.zeros((len(ids), TOP_K), np.float32)

    def run(self, ends: list[int]) -> Answers:
        """Close frames at each of these seconds, once an event at or past it has come."""
        gc.disable()
        decode = msgspec.json.Decoder(Event).decode_lines
        events: list[Event] = []
        numbering = None
        for end in ends:
            while not events or events[-1].ts < end:
                events += decode(b"\n".join(next_values(self._consumer)))
            src, dst, ts = np.array(list(map(msgspec.structs.astuple, events))).T
            count = np.searchsorted(ts, end)
            del events[:count]
            if numbering is None:
                numbering = 1 - self._window.index(int(ts[0]) * 1000)
            frame = self._window.index(end * 1000 - 1) + numbering
            frames = self._window.index(ts[:count] * 1000) + numbering

            started = time.perf_counter()
            ends_of_pairs = np.searchsorted(self._ids, (src[:count], dst[:count]))
            rows = self._scorer.update(*ends_of_pairs, frames, frame)
            upkeep = time.perf_counter() - started
            self._publish(self._refresh(rows), frame, format_ms(end * 1000), upkeep)
        self._consumer.close()
        sizes = (self._members >= 0).sum(axis=1)
        return {
            n: row[:size].tolist()
            for n, row, size in zip(self._names, self._scores, sizes, strict=True)
        }

    def _refresh(self, rows: Integers) -> Integers:
        """Recompute some rows, and return those whose members or order have changed."""
        top = self._scorer.top(rows)
        filled = np.arange(TOP_K) < np.diff(top.indptr)[:, None]
        members, scores = np.full(filled.shape, -1, np.int32), np.zeros(filled.shape, np.float32)
        members[filled], scores[filled] = top.indices, top.data * ALPHA
        changed = rows[(members != self._members[rows]).any(axis=1)]
        self._members[rows], self._scores[rows] = members, scores
        return changed

    def _publish(self, nodes: Integers, frame: int, as_of: str, upkeep: float) -> None:
        produce, encode = self._producer.produce, msgspec.json.Encoder().encode
        topic, members = f"{self._prefix}.event", self._members[nodes]
        self._producer.begin_transaction()
        for node, size, others, scores in zip(
            self._names[nodes].tolist(),
            (members >= 0).sum(axis=1).tolist(),
            self._names[members].tolist(),
            self._scores[nodes].tolist(),
            strict=True,
        ):
            predictions = list(map(Prediction, others[:size], scores))
            value = encode(NodeList(node, "event", frame, as_of, predictions)) if size else None
            produce(topic, value, node)
        record = {"as_of": as_of, "lists": {"event": len(nodes)}, "upkeep": upkeep}
        produce(f"{self._prefix}.frames", encode(record))
        self._producer.commit_transaction()


def run(address: str, prefix: str, window: str, ids: Integers, ends: list[int]) -> Answers:
    return Pipeline(address, prefix, window, ids).run(ends)
