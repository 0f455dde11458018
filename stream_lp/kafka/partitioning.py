"""Which partition each record goes to: for a key, the one that Java's client would pick."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import count

from kafka.partitioner import murmur2

# The hash is a Python loop, and the same nodes' lists change again and again.
_hash = lru_cache(maxsize=1 << 16)(murmur2)


class Partitioner:
    """Splits batches among a topic's partitions. Batches without keys take them in turn."""

    def __init__(self, partitions: int) -> None:
        self._partitions = partitions
        self._turns = count()

    def split(
        self, size: int, keys: Sequence[bytes] | None, partition: int | None
    ) -> Mapping[int, Sequence[int]]:
        """The rows that go to each partition, in order."""
        if not size:
            return {}
        if partition is not None:
            return {partition: range(size)}
        if keys is None or self._partitions == 1:
            return {next(self._turns) % self._partitions: range(size)}
        rows = defaultdict(list)
        for row, hashed in enumerate(map(_hash, keys)):
            rows[(hashed & 0x7FFFFFFF) % self._partitions].append(row)
        return rows
