"""How far the feed has really come, given that any one event's time may be wrong.

An event with a wrong time in the future needs no special place: it waits in the engine for its
frame like any other. It only must not move time. So time is read from each partition's latest
events, the witnesses, and never from a running maximum:

- Two events in a row that are earlier than a witness contradict it, and take it back to theirs.
- A step of a few frames is believed on one witness's word.
- A longer jump needs a quorum of witnesses; or two, once silence shows that no more will come.
- An event that agrees with the clock is believed once silence follows it. It also contradicts
  what came before it from the clock's future, in any partition.
- No lone witness takes the feed from the past into the clock's future.
"""

from bisect import bisect_right
from itertools import chain, pairwise

import numpy as np
from numpy.typing import NDArray

from stream_lp.events.duration import DAY_MS
from stream_lp.service.clock import Clock

QUORUM = 16
#: How far a producer's clock may differ from ours and still be right.
CLOCK_SKEW_MS = 300_000

_STEP_FRAMES = 3
_LEAST_STEP_MS = 10_000
#: In a feed from the past, a sparse stretch is likelier than a time that is wrong by so little.
_SPARSE_STEP_MS = 3_600_000
#: Between partitions, only this long a time tells which event came after which.
_AFTER_SECONDS = 1.0


class Front:
    def __init__(self, window_ms: int, clock: Clock) -> None:
        self._clock = clock
        self._step = max(_STEP_FRAMES * window_ms, _LEAST_STEP_MS)
        # A wrong date is a common fault, so a step of a whole day waits for a contradiction.
        self._prompt_step = min(self._step, max(window_ms, DAY_MS) - 1)
        #: The times of each partition's latest events, as they came.
        self.latest: dict[int, list[int]] = {}
        self._witnesses: dict[int, list[int]] = {}
        self._on_the_clock: dict[int, int] = {}
        self._ahead_at: dict[int, float] = {}

    def observe(self, partition: int, times: NDArray[np.int64], at: float) -> None:
        """Note a partition's next events, which came `at` a time on the clock."""
        self._keep(partition, self.latest.get(partition, []) + times[-QUORUM:].tolist())
        last, wall_ms = int(times[-1]), self._clock.wall_ms()
        self._on_the_clock.pop(partition, None)
        if last > wall_ms + CLOCK_SKEW_MS:
            self._ahead_at[partition] = at
        elif last >= wall_ms - CLOCK_SKEW_MS:
            self._on_the_clock[partition] = min(last, wall_ms)
            for other in [p for p, then in self._ahead_at.items() if at - then >= _AFTER_SECONDS]:
                del self._ahead_at[other]
                self._keep(other, [t for t in self.latest[other] if t <= wall_ms + CLOCK_SKEW_MS])

    def believed(self, known: int, *, silent: bool = False) -> int:
        """The latest time that the witnesses establish, going on from one that is `known`."""
        witnesses = sorted(chain.from_iterable(self._witnesses.values()))
        wall_ms = self._clock.wall_ms()
        present = wall_ms + CLOCK_SKEW_MS
        if len(witnesses) >= QUORUM:
            known = max(known, witnesses[-QUORUM])
        if silent and witnesses:
            # Of a time that has yet to come, a record that was sent twice is no second witness.
            voices = witnesses if witnesses[-1] <= present else sorted(set(witnesses))
            known = max([known, *voices[-2:-1], *self._on_the_clock.values()])
        for time in witnesses[bisect_right(witnesses, known) :]:
            step = self._prompt_step
            if silent:
                step = max(self._step, _SPARSE_STEP_MS) if time <= wall_ms else self._step
            if time - known > step or known <= present < time:
                break
            known = time
        return known

    def reached(self, partition: int, believed: int) -> int | None:
        """How far a partition has come, leaving out what is not believed."""
        witnesses = self._witnesses.get(partition, [])
        count = bisect_right(witnesses, believed)
        return witnesses[count - 1] if count else None

    def _keep(self, partition: int, times: list[int]) -> None:
        self.latest[partition] = times[-QUORUM:]
        self._witnesses[partition] = _uncontradicted(times[-QUORUM:])


def _uncontradicted(times: list[int]) -> list[int]:
    """The times in rising order, each no later than any two in a row that follow it allow.

    >>> _uncontradicted([5, 900, 6, 7, 1, 8])
    [1, 5, 6, 7, 7, 8]
    """
    cap, witnesses = max(times, default=0), times[-1:]
    for following, time in pairwise(reversed(times)):
        cap = min(cap, max(time, following))
        witnesses.append(min(time, cap))
    return sorted(witnesses)
