"""Workers as Ray actors. Ray places them, carries their data and notices their loss."""

import logging
import os
import secrets
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple
from unittest import mock

import psutil

from stream_lp.cluster.errors import WorkerLostError
from stream_lp.cluster.sharded import Promise
from stream_lp.cluster.worker import Worker
from stream_lp.errors import SettingsError, StreamLPError
from stream_lp.graph.split import Split
from stream_lp.settings import ModelSettings

#: How long new workers may take to find room on the cluster and start.
START_SECONDS = 120

log = logging.getLogger(__name__)


class Usage(NamedTuple):
    """What a worker's process has used. Its memory leaves out the pages that Ray shares."""

    pid: int
    cpu_seconds: float
    memory_bytes: int


class _Actor(Worker):
    def usage(self) -> Usage:
        memory = psutil.Process().memory_info()
        return Usage(os.getpid(), time.process_time(), memory.rss - getattr(memory, "shared", 0))

    def padded(self, method: str, *arguments: Any) -> list[Any]:
        return [*getattr(self, method)(*arguments), None]


class RayCrew:
    """A `Crew`. Ray ends its workers when nothing refers to it any more."""

    def __init__(self, settings: ModelSettings, workers: int, threads: int) -> None:
        import ray

        self._ray: Any = ray
        self.splits: Sequence[Split] = [Split(shard, workers) for shard in range(workers)]
        actor = self._ray.remote(num_cpus=threads, scheduling_strategy="SPREAD")(_Actor)
        self._actors = [actor.remote(settings, threads, split) for split in self.splits]
        self._loss: str | None = None
        started = [self.call(shard, "usage") for shard in range(workers)]
        if waiting := ray.wait(started, num_returns=workers, timeout=START_SECONDS)[1]:
            cores = self._ray.cluster_resources().get("CPU", 0)
            raise SettingsError(
                f"{len(waiting)} of {workers} workers found no room on the Ray cluster in "
                f"{START_SECONDS} s: each needs {threads} free core(s), and it has {cores:g} in "
                "all; add nodes, or lower --workers or --worker-threads"
            )
        self.wait(started)

    def call(self, shard: int, method: str, *arguments: Any) -> Promise:
        return getattr(self._actors[shard], method).remote(*arguments)

    def scatter(self, shard: int, method: str, *arguments: Any) -> list[Promise]:
        # One more than is needed, since Ray does not unpack a list of one.
        remote = self._actors[shard].padded.options(num_returns=len(self.splits) + 1).remote
        promises: list[Promise] = remote(method, *arguments)[:-1]
        return promises

    def wait(self, promises: list[Promise]) -> list[Any]:
        errors = self._ray.exceptions
        if not self._loss:
            try:
                values: list[Any] = self._ray.get(promises)
                return values
            except errors.RayError as error:
                cause = error
                while isinstance(cause, errors.RayTaskError):
                    cause = cause.cause
                if isinstance(cause, StreamLPError):
                    raise cause from None
                if not isinstance(cause, errors.RayError):
                    raise
                memory = isinstance(cause, errors.OutOfMemoryError)
                self._loss = "Ray ended it for lack of memory" if memory else type(cause).__name__
                # The others hold cores and memory that their successors need.
                for actor in self._actors:
                    self._ray.kill(actor)
        raise WorkerLostError(f"a worker was lost ({self._loss})")

    def usage(self) -> list[Usage]:
        return self.wait([self.call(shard, "usage") for shard in range(len(self.splits))])


@contextmanager
def connected(address: str | None, cores: int) -> Iterator[None]:
    """Join a Ray cluster for the block, or start a private one with this many cores."""
    address = address or os.environ.get("RAY_ADDRESS")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if not address:
        keep_private()
    import ray

    terminate = signal.getsignal(signal.SIGTERM)
    # Workers' output would land among the lists.
    quiet: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}
    try:
        if address:
            ray.init(address, **quiet)
        else:
            with no_api_server():
                ray.init("local", num_cpus=cores, include_dashboard=False, **quiet)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise SettingsError(f"cannot join the Ray cluster at {address}: {error}") from error
    with suppress(ValueError):  # Ray has taken the signal over, unless this is not the main thread.
        signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        ray.shutdown()


def keep_private() -> None:
    """Let a cluster that starts here listen on loopback only, and serve no other user.

    Ray reads this when it is imported.
    """
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Despite the name, on any system.
    os.environ["RAY_AUTH_MODE"] = "token"
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex())


def no_api_server() -> Any:
    """A context in which a head node starts without Ray's API server.

    With no dashboard that only reports usage, and even with reporting off it asks cloud providers'
    metadata addresses where it runs. Ray has no setting against that.
    """
    return mock.patch("ray._private.node.Node.start_api_server")
