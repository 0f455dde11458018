"""Closing a frame, and computing all lists from nothing, in one process."""

import json
import statistics
from typing import Any

import numpy as np

from benchmarks import peer
from benchmarks.harness import (
    Answers,
    Table,
    check_agreement,
    geometric_mean,
    in_own_process,
    seconds,
)
from benchmarks.workloads import Step, Workload, steps
from stream_lp import LinkPredictor
from stream_lp.events.window import Window

LIKE_THE_PEER: dict[str, Any] = {"scorers": ["event"], "top_k": peer.TOP_K, "exclude": "ever"}
VARIANTS: dict[str, dict[str, Any]] = {
    "lcf": {"scorers": ["lcf"]},
    "both": {"scorers": ["event", "lcf"]},
    "horizon 30": {"horizon": 30},
    "lcf, horizon 30": {"scorers": ["lcf"], "horizon": 30},
    "exponential": {"beta": "exponential"},
    "last-frame": {"exclude": "last-frame"},
    "none": {"exclude": "none"},
    "top 100": {"top_k": 100},
    "one thread": {"threads": 1},
}


def close(predictor: LinkPredictor, step: Step) -> None:
    predictor.ingest(step.src, step.dst, step.ts)
    predictor.advance(step.end)


def answers_of(predictor: LinkPredictor) -> Answers:
    records = (
        json.loads(text or "") for chunk in predictor.lists("event") for text in chunk.values()
    )
    return {record["node"]: [p["score"] for p in record["predictions"]] for record in records}


def ours(
    workload: Workload, runs: int, options: dict[str, Any]
) -> tuple[float, float, LinkPredictor]:
    """Median seconds for the history and for one frame, and the predictor after the last."""
    history, frames = steps(workload)
    times = []
    # The first run loads the kernels.
    for _ in range(1 + runs):
        predictor = LinkPredictor(workload.window, **LIKE_THE_PEER | options)
        from_nothing = seconds(close, predictor, history)
        times.append((from_nothing, statistics.mean(seconds(close, predictor, f) for f in frames)))
    from_nothing, frame = np.median(times[1:], axis=0)
    return from_nothing, frame, predictor


def _ours_with_answers(workload: Workload, runs: int) -> tuple[float, float, Answers]:
    from_nothing, frame, predictor = ours(workload, runs, {})
    return from_nothing, frame, answers_of(predictor)


class NumberedPeer(peer.SparsePeer):
    """The peer, given a workload's ids and times in the form that it takes."""

    def __init__(self, window: str, all_steps: list[Step]) -> None:
        self.ids = np.unique(np.concatenate([ends for step in all_steps for ends in step[:2]]))
        self._window = Window(window)
        self._numbering = 1 - self._window.index(int(all_steps[0].ts[0]) * 1000)
        super().__init__(len(self.ids))

    def apply(self, step: Step) -> peer.Integers:
        frames = self._window.index(step.ts * 1000) + self._numbering
        through = self._window.index(step.end * 1000 - 1) + self._numbering
        src, dst = np.searchsorted(self.ids, step.src), np.searchsorted(self.ids, step.dst)
        return self.update(src, dst, frames, through)

    def answers(self) -> Answers:
        top = self.top()
        rows = np.split(top.data * peer.ALPHA, top.indptr[1:-1])
        return {str(node): row.tolist() for node, row in zip(self.ids, rows, strict=True)}


def _peer(workload: Workload, runs: int) -> tuple[float, float, Answers]:
    """The peer is charged for its product alone, and not for the upkeep of its matrices."""
    history, frames = steps(workload)
    rival = NumberedPeer(workload.window, [history, *frames])
    rival.apply(history)
    from_nothing = statistics.median(seconds(rival.top) for _ in range(max(runs, 3)))
    times = []
    for frame in frames:
        rows = rival.apply(frame)
        some = statistics.median(seconds(rival.top, rows) for _ in range(runs)) if len(rows) else 0
        if some > from_nothing / 2:
            some = min(some, statistics.median(seconds(rival.top) for _ in range(runs)))
        times.append(some)
    return from_nothing, statistics.mean(times), rival.answers()


def against_the_peer(title: str, workloads: tuple[Workload, ...], runs: int) -> None:
    table = Table(
        title,
        "Data, window",
        *("Frame: peer, ms", "ours, ms", "ratio"),
        *("From nothing: peer, ms", "ours, ms", "ratio"),
        *("Peak: peer, MB", "ours, MB"),
    )
    ratios = []
    for workload in workloads:
        (their_all, their_frame, theirs), their_peak = in_own_process(_peer, workload, runs)
        (our_all, our_frame, answers), our_peak = in_own_process(
            _ours_with_answers, workload, 2 * runs + 1
        )
        check_agreement(answers, theirs, workload)
        ratios.append((their_frame / our_frame, their_all / our_all))
        table.add(
            workload,
            *(their_frame * 1e3, our_frame * 1e3, ratios[-1][0]),
            *(their_all * 1e3, our_all * 1e3, ratios[-1][1]),
            *(their_peak, our_peak),
        )
    frame, from_nothing = map(geometric_mean, zip(*ratios, strict=True))
    table.add("Geometric mean", "", "", frame, "", "", from_nothing)


def other_settings(workloads: tuple[Workload, ...], runs: int) -> None:
    table = Table("A frame under other settings, as a multiple", "Data, window", "ms", *VARIANTS)
    for workload in workloads:
        plain, *others = (ours(workload, runs, options)[1] for options in ({}, *VARIANTS.values()))
        table.add(workload, plain * 1e3, *(other / plain for other in others))
