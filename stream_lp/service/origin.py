"""Where the feed begins, and so which times lie too far back to belong to it.

One event dated 1970 would become frame 1 and the oldest time of LCF, and so change every list.
Yet 1970 is where a feed that counts from 0 really begins. So the first events wait until enough
of them agree, and whatever lies an age before those is a stray, then and ever after.
"""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from stream_lp.events.strays import stray_age_ms, stretches_of
from stream_lp.events.window import Window
from stream_lp.service.clock import Clock
from stream_lp.service.front import CLOCK_SKEW_MS, QUORUM

_HEAD = 2 * QUORUM


class Origin:
    """Judges by the first few events of each partition, since real early events come early."""

    def __init__(self, window: Window, clock: Clock) -> None:
        self._age = stray_age_ms(window)
        self._clock = clock
        self._heads: dict[int, list[int]] = {}

    def observe(self, partition: int, times: NDArray[np.int64]) -> None:
        head = self._heads.setdefault(partition, [])
        head += times[: _HEAD - len(head)].tolist()

    @property
    def begun(self) -> set[int]:
        return set(self._heads)

    @property
    def heard(self) -> set[int]:
        """The partitions of which no more is needed."""
        return {partition for partition, head in self._heads.items() if len(head) == _HEAD}

    def floor(self, expected: Collection[int]) -> int | None:
        """The earliest time to accept, or None while more must be heard.

        `expected` are the partitions from which more may soon come.
        """
        if not self._heads or not self.heard.issuperset(expected):
            return None
        groups = stretches_of(np.concatenate(list(self._heads.values())), self._age)
        large = (group for group in groups if len(group) >= QUORUM)
        chosen = next(large, max(groups, key=self._support))
        if self._support(chosen)[0] < 2 and not self.heard:
            return None
        return int(chosen[0]) - self._age

    def _support(self, group: NDArray[np.int64]) -> tuple[int, int]:
        """Its witnesses, of which the clock may be one, and then its nearness to the present."""
        ago = self._clock.wall_ms() - int(group[0])
        return len(group) + (abs(ago) <= CLOCK_SKEW_MS), -abs(ago)
