"""Saves the state now and then, on a thread of its own.

A snapshot only saves time, as the input is the log. So one that fails is reported and the service
goes on. The loop is held up only while the state is copied.
"""

import logging
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from stream_lp.errors import StateError
from stream_lp.kafka.interface import Closeable
from stream_lp.service.configuration import Configuration
from stream_lp.service.metrics import Monitor
from stream_lp.service.state import Arrays, State
from stream_lp.state.store import SnapshotStore

#: A large state is saved less often, so that saving takes at most this share of the time.
_DUTY = 0.05

log = logging.getLogger(__name__)


class Snapshots(Closeable):
    """The caller must see to it that all that the state takes for published has been committed."""

    def __init__(
        self, store: SnapshotStore, state: State, config: Configuration, monitor: Monitor
    ) -> None:
        self._store, self._state, self._monitor = store, state, monitor
        self._clock, self._interval = config.clock, config.service.snapshot_seconds
        self._thread = ThreadPoolExecutor(1, "snapshot")
        self._saving: Future[None] | None = None
        self._due_at = self._clock.now()
        self._saved: object = None

    def save_if_due(self) -> None:
        if self._clock.now() >= self._due_at and (not self._saving or self._saving.done()):
            self.save_in_background()

    def save_in_background(self) -> None:
        self.wait()
        self._due_at = self._clock.now() + self._interval
        if self._version() != self._saved:
            self._saving = self._thread.submit(self._write_or_warn, *self._capture())

    def wait(self) -> None:
        if self._saving:
            self._saving.result()

    def take_as_saved(self) -> None:
        """The state is just what the newest snapshot holds."""
        self._saved, self._due_at = self._version(), self._clock.now() + self._interval

    def save_now(self) -> None:
        self.wait()
        if self._version() != self._saved:
            self._write(*self._capture())

    def close(self) -> None:
        self._thread.shutdown()

    def _version(self) -> object:
        return self._state.predictor.frame, dict(self._state.progress.input.stop)

    def _capture(self) -> tuple[object, dict[str, Any], Arrays]:
        with self._monitor.timed(self._monitor.snapshot_pause), self._monitor.lookout.changing():
            return self._version(), *self._state.capture()

    def _write(self, version: object, header: dict[str, Any], arrays: Arrays) -> None:
        began = self._clock.now()
        size = self._store.save(header, arrays)
        self._saved = version
        self._due_at = max(self._due_at, began + (self._clock.now() - began) / _DUTY)
        self._monitor.snapshot_bytes.set(size)
        self._monitor.snapshot_time.set(self._clock.wall_ms() / 1000)

    def _write_or_warn(self, version: object, header: dict[str, Any], arrays: Arrays) -> None:
        try:
            self._write(version, header, arrays)
        except StateError as error:
            self._monitor.snapshot_failures.inc()
            log.error("%s", error)
