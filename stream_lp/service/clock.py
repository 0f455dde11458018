"""The service's only source of time, so that a test can move it."""

import time


class Clock:
    def now(self) -> float:
        """Seconds that never go back, for measuring how long something has lasted."""
        return time.monotonic()

    def wall_ms(self) -> int:
        """Milliseconds since the epoch, for comparing with an event's time."""
        return time.time_ns() // 1_000_000
