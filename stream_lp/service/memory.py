"""Stops the service while there is still room to save it, before the kernel would kill it."""

from contextlib import suppress
from pathlib import Path

import psutil

from stream_lp.errors import StreamLPError

#: The rest is for the copy that a snapshot makes, and for an array that is growing.
USABLE_SHARE = 0.75
MAX_WAITING = 8_000_000

_BYTES_FOR_AN_EVENT = 1000
_CGROUPS = Path("/sys/fs/cgroup")


class MemoryLimitError(StreamLPError):
    """The state has outgrown the memory that it may use."""


class MemoryGuard:
    def __init__(self, limit: int | None) -> None:
        self.limit = limit or min([psutil.virtual_memory().total, *_cgroup_limits()])
        self.threshold = USABLE_SHARE * self.limit
        #: Past this many waiting events, frames that may close are closed, even in a backlog.
        #: That keeps what one close adds small beside the limit.
        self.max_waiting = min(MAX_WAITING, self.limit // _BYTES_FOR_AN_EVENT)
        self._process = psutil.Process()

    def check(self) -> None:
        used = self._process.memory_info().rss
        if used > self.threshold:
            raise MemoryLimitError(
                f"stopped with {used / 1e6:,.0f} MB in use, which is near the memory limit of "
                f"{self.limit / 1e6:,.0f} MB. Nothing is lost. Give it more memory and a higher "
                "memory_limit, or restart with a horizon, or a shorter one, so that old pairs "
                "are forgotten"
            )


def _cgroup_limits() -> list[int]:
    """The limits of this process's control group and of those above it."""
    files = [_CGROUPS / "memory" / "memory.limit_in_bytes"]
    with suppress(OSError):
        own = Path(Path("/proc/self/cgroup").read_text().rpartition("::/")[2].strip())
        files += [_CGROUPS / group / "memory.max" for group in (own, *own.parents)]
    limits = []
    for file in files:
        with suppress(OSError, ValueError):  # there is none, or it says "max"
            limits.append(int(file.read_text()))
    return limits
