"""The watermark: the time before which no more events are expected, so that frames may close.

- It is that of the slowest partition, less the lateness.
- A partition is idle once the broker has confirmed that nothing is unread and it has had no
  event for the idle timeout. The clock alone never makes it so.
- An idle partition counts as being where the feed was one idle timeout ago. A burst that reaches
  the partitions unevenly therefore makes nothing late, however long they were silent before.
- When all are idle, the clock closes the frame that the feed is in, and no later one.

Nothing here needs to repeat after a crash: each frame's record says where it was cut.
"""

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stream_lp.events.window import Window
from stream_lp.service.clock import Clock
from stream_lp.service.front import CLOCK_SKEW_MS, Front

#: The history file gives witnesses as a partition does, but holds nothing back.
HISTORY = -1


@dataclass(frozen=True, slots=True)
class Confirmation:
    """The broker's word on the partitions."""

    #: When it was asked, on the clock.
    at: float
    partitions: Collection[int]
    #: Those of which all has been read that it had then.
    drained: Collection[int]


@dataclass(frozen=True, slots=True)
class Watermark:
    ms: int | None
    #: The partitions that keep the oldest open frame from closing, though the feed has passed it.
    holding: Collection[int] = ()


class Watermarks:
    def __init__(self, window: Window, lateness_ms: int, idle_seconds: float, clock: Clock) -> None:
        self.front = Front(window.length_ms, clock)
        #: The start of the last frame that was given a late event.
        self.late_into: int | None = None
        self._window, self._lateness, self._idle = window, lateness_ms, idle_seconds
        self._clock = clock
        self._active_at: dict[int, float] = {}
        self._trail: deque[tuple[float, int]] = deque()
        self._listening_since = self._last_event_at = clock.now()

    def observe(self, partition: int, times: NDArray[np.int64], at: float) -> None:
        """Note a partition's next events, none of them late."""
        self.front.observe(partition, times, at)
        self._active_at[partition] = at
        self._last_event_at = max(self._last_event_at, at)

    def observe_late(self, open_from: int, at: float) -> None:
        self.late_into = open_from
        self._last_event_at = max(self._last_event_at, at)

    def listen_anew(self) -> None:
        """Forget all silence so far: producers were probably cut off just as we were."""
        self._listening_since = self._last_event_at = self._clock.now()
        self._trail.clear()

    def current(self, open_from: int, word: Confirmation, *, final: bool = False) -> Watermark:
        """The watermark, given the oldest open frame's start. If `final`, no input is to come."""
        idle = {partition for partition in word.drained if final or self._is_idle(partition, word)}
        if len(idle) == len(word.partitions):
            return Watermark(self._in_silence(open_from, 0 if final else self._silence(word)))

        believed = self.front.believed(open_from)
        lasting = self._lasting(believed, word)
        times = {}
        for partition in word.partitions:
            own = self.front.reached(partition, believed)
            times[partition] = _latest(open_from, own, lasting if partition in idle else None)
        closing = self._window.end(self._window.index(open_from)) + self._lateness
        holding = [partition for partition, time in times.items() if time < closing <= believed]
        slowest = min(times.values())
        # Even many events must insist for a while to take a live feed into the future.
        if open_from <= self._clock.wall_ms() + CLOCK_SKEW_MS < slowest:
            slowest = min(slowest, _latest(open_from, lasting))
        # A history's frames are published together, once the topic has come as far.
        if slowest < _latest(open_from, self.front.reached(HISTORY, believed)):
            slowest = open_from
        return Watermark(slowest - self._lateness, holding)

    def _is_idle(self, partition: int, word: Confirmation) -> bool:
        active_at = max(self._active_at.get(partition, -np.inf), self._listening_since)
        return word.at - active_at >= self._idle

    def _silence(self, word: Confirmation) -> float:
        return word.at - self._last_event_at

    def _in_silence(self, open_from: int, seconds: float) -> int:
        believed = self.front.believed(open_from, silent=True)
        reached = (self.front.reached(partition, believed) for partition in self.front.latest)
        newest = _latest(open_from - 1, self.late_into, *reached)
        if newest >= open_from and seconds >= self._idle:
            end = self._window.end(self._window.index(newest))
            if newest + seconds * 1000 >= end + self._lateness:
                return end
        return max(newest, open_from) - self._lateness

    def _lasting(self, believed: int, word: Confirmation) -> int | None:
        """The time that the feed has held or passed all through the last idle timeout."""
        trail, since = self._trail, word.at - self._idle
        if not trail or trail[-1][0] < word.at:
            trail.append((self._clock.now(), believed))
        while len(trail) > 1 and trail[1][0] <= since:
            trail.popleft()
        return min(believed, *(time for _, time in trail)) if trail[0][0] <= since else None


def _latest(time: int, *others: int | None) -> int:
    return max([time, *(other for other in others if other is not None)])
