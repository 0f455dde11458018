"""What the service tells of itself: its readiness and its Prometheus metrics.

The loop writes and the HTTP thread reads. Figures that must add up are handed over together, as
one frozen `Report`. No label names a node, so the number of series does not grow with the graph.
"""

import logging
import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from stream_lp.service.clock import Clock
from stream_lp.service.formats import FrameRecord, Kinds, Positions, Tally
from stream_lp.service.lookout import Lookout

_PREFIX = "stream_lp_"
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 300)
#: A broker that takes longer than this to answer counts as away, though the call goes on.
_PATIENCE_SECONDS = 5.0
_LOG_SECONDS = 5.0

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Report:
    tally: Tally
    #: Accepted events whose frame is open, and first events that have yet to be judged.
    waiting: int
    unjudged: int
    frame: int
    as_of_ms: int | None
    watermark_ms: int | None
    nodes: int
    pairs: int
    lag: Positions
    holding: Collection[int]
    paused: Collection[int]


class Monitor(Collector):
    def __init__(
        self,
        scorers: Collection[str],
        registry: CollectorRegistry | None = None,
        clock: Clock | None = None,
    ) -> None:
        self.registry = registry = registry or CollectorRegistry()
        self.lookout = Lookout()
        #: None until the state is restored, so that no count seems to fall to 0 and leap back.
        self.report: Report | None = None
        #: Why the service is not ready, or None.
        self.obstacle: str | None = "starting"
        self._clock = clock or Clock()
        self._asked_at = math.inf
        self._log_at = math.inf

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(_PREFIX + name, text, labels, registry=registry)

        def gauge(name: str, text: str) -> Gauge:
            return Gauge(_PREFIX + name, text, registry=registry)

        def timer(name: str, text: str) -> Histogram:
            return Histogram(_PREFIX + name, text, buckets=_SECONDS, registry=registry)

        registry.register(self)
        self._frames = counter("frames_published", "Frame records committed.")
        lists = counter("lists_published", "Lists committed, empty ones included.", "scorer")
        kinds = counter("pair_events", "Pairs that began, went on, stopped or expired.", "kind")
        self.lists = {scorer: lists.labels(scorer) for scorer in scorers}
        self._kinds = {kind: kinds.labels(kind) for kind in Kinds.__struct_fields__}
        self._weight = gauge("mean_edge_weight", "Mean LCF weight of the graph's pairs.")
        self.closing = timer("frame_close_seconds", "Time to close frames and refresh lists.")
        self.publishing = timer("publish_seconds", "Time to send and commit a frame.")
        self.snapshot_pause = timer(
            "snapshot_pause_seconds", "Time that a snapshot holds the loop."
        )
        self.snapshot_bytes = gauge("snapshot_bytes", "Size of the last snapshot written.")
        self.snapshot_time = gauge(
            "snapshot_timestamp_seconds", "When the last snapshot was written."
        )
        self.snapshot_failures = counter(
            "snapshot_failures", "Snapshots that could not be written."
        )
        self._recoveries = counter("recoveries", "Times that the state was restored or begun.")
        self._restored = gauge("restore_progress_ratio", "Share done of recovery's present step.")
        self.memory_limit = gauge(
            "memory_limit_bytes", "Resident memory at which the service stops."
        )

    def why_not_ready(self) -> str | None:
        overdue = self._clock.now() - self._asked_at > _PATIENCE_SECONDS
        return self.obstacle or ("waiting for the broker" if overdue else None)

    @contextmanager
    def waiting_for_broker(self) -> Iterator[None]:
        self._asked_at = self._clock.now()
        try:
            yield
        finally:
            self._asked_at = math.inf

    @contextmanager
    def timed(self, histogram: Histogram) -> Iterator[None]:
        began = self._clock.now()
        yield
        histogram.observe(self._clock.now() - began)

    def recovering(self, step: str, share_done: float) -> None:
        self.obstacle = f"{step}: {share_done:.0%}"
        self._restored.set(share_done)
        self._log_at = min(self._log_at, self._clock.now() + _LOG_SECONDS)
        if self._clock.now() >= self._log_at:
            self._log_at = self._clock.now() + _LOG_SECONDS
            log.info("%s", self.obstacle)

    def recovered(self) -> None:
        self._recoveries.inc()
        self._restored.set(1)
        self._log_at = math.inf

    def published(self, record: FrameRecord) -> None:
        self.lookout.remember(record)
        self._frames.inc()
        self._weight.set(record.mean_edge_weight)
        for scorer, count in record.lists.items():
            self.lists[scorer].inc(count)
        for kind, counter in self._kinds.items():
            counter.inc(getattr(record.kinds, kind))

    def collect(self) -> Iterator[Metric]:
        yield _family("ready", "1 if the service is reading its input.", not self.why_not_ready())
        if not (report := self.report):
            return
        tally, waiting = report.tally, report.waiting + report.unjudged
        sources = {"topic": tally.read, "history": tally.history}
        ignored = {
            "self_loop": tally.self_loops,
            "tombstone": tally.tombstones,
            "in_history": tally.in_history,
        }
        applied = tally.accepted - report.waiting
        yield _family(
            "records_read_total",
            "Records read from the topic, or events from the history file.",
            sources,
            "source",
        )
        yield _family("records_applied_total", "Events in closed frames.", applied)
        yield _family("records_waiting", "Events whose frame is still open.", waiting)
        yield _family("records_rejected_total", "Records that were unusable.", tally.rejected)
        yield _family(
            "records_ignored_total",
            "Self-loops, null values and repeats of the history.",
            ignored,
            "reason",
        )
        yield _family("records_late_total", "Applied or waiting events that were late.", tally.late)

        holding = {number: number in report.holding for number in report.lag}
        paused = {number: number in report.paused for number in report.lag}
        lag = dict(report.lag)
        yield _family("input_lag_records", "Input offsets not yet read.", lag, "partition")
        yield _family(
            "input_holding_time", "1 if the partition keeps a frame open.", holding, "partition"
        )
        yield _family(
            "input_paused", "1 if the partition waits for slower ones.", paused, "partition"
        )

        watermark, as_of = _seconds(report.watermark_ms), _seconds(report.as_of_ms)
        yield _family(
            "watermark_timestamp_seconds", "Event time up to which frames may close.", watermark
        )
        yield _family("frame", "Number of the last closed frame.", report.frame)
        yield _family("frame_end_timestamp_seconds", "End of the last closed frame.", as_of)
        yield _family("graph_nodes", "Nodes in the graph.", report.nodes)
        yield _family("graph_pairs", "Linked pairs in the graph.", report.pairs)


def _family(
    name: str, text: str, values: float | Mapping[str, float] | Mapping[int, float], label: str = ""
) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    if not isinstance(values, Mapping):
        return kind(_PREFIX + name, text, value=values)
    family = kind(_PREFIX + name, text, labels=[label])
    for key, value in values.items():
        family.add_metric([str(key)], value)
    return family


def _seconds(ms: int | None) -> float:
    return math.nan if ms is None else ms / 1000
