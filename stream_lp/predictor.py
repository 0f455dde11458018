"""The engine: events in, lists out. It has no I/O and no clock.

Events wait until their frame is *sealed*, after which it takes no more, and then *closed*, which
applies it to the graph and refreshes the lists. Sealing is free, and closing many frames at once
costs little more than closing one, with the same result.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import NDArray

from stream_lp import saving
from stream_lp.arrays import Nodes
from stream_lp.encoding import Lists, encode, rounded
from stream_lp.events import arrow
from stream_lp.events.batch import EventBatch
from stream_lp.events.columns import to_batch
from stream_lp.events.ids import to_id
from stream_lp.events.times import format_ms, instant_ms
from stream_lp.events.window import Window
from stream_lp.graph.changes import Changes
from stream_lp.graph.graph import Graph, Kinds
from stream_lp.graph.ids import NodeIds
from stream_lp.graph.waiting import Events, WaitingEvents
from stream_lp.results import Intake, Pair, Prediction, Update, check_scorer
from stream_lp.scoring import pairs
from stream_lp.scoring.formulas import FORMULAS
from stream_lp.scoring.ranking import Ranking, Workbench
from stream_lp.settings import TIME_UNITS, ModelOptions, ModelSettings, TimeUnit, require
from stream_lp.threads import default_thread_count

_NO_NODES = np.empty(0, np.uint32)
# Interning reserves room as if every unknown id were distinct, so it goes a slice at a time.
_EVENTS_AT_ONCE = 1 << 18
_PART_EVENTS = 1 << 18


class LinkPredictor:
    """Each node's best candidates for a link, kept current as frames close.

    Takes the settings of `ModelSettings`. `time_unit` fixes the unit of numeric times, and
    `threads` caps the cores in use. One predictor serves one caller at a time.

    >>> predictor = LinkPredictor(window="10s")
    >>> _ = predictor.ingest(["a", "b"], ["b", "c"], [1, 2])
    >>> sorted(predictor.advance(10).changed("lcf"))
    ['a', 'c']
    >>> predictor.top("a", "lcf")
    [Prediction(node='c', score=1.0, known=False)]
    """

    def __init__(
        self,
        window: str,
        *,
        time_unit: TimeUnit = "auto",
        threads: int | None = None,
        **options: Unpack[ModelOptions],
    ) -> None:
        require(time_unit in TIME_UNITS, "time_unit", time_unit, f"one of {', '.join(TIME_UNITS)}")
        require(threads is None or threads >= 1, "threads", threads, "at least 1")
        self.settings = ModelSettings(window=window, **options)  # type: ignore[arg-type]
        self.window = Window(window)
        self._time_unit = time_unit
        self._ids = NodeIds()
        self._waiting = WaitingEvents()
        threads = threads or default_thread_count()
        self._graph = Graph(self.settings, threads)
        bench = Workbench(threads, self.settings.top_k)
        self._rankings: dict[str, Ranking] = {
            name: Ranking(name, self.settings, self._graph, bench) for name in self.settings.scorers
        }
        # A frame's index plus this is its number. It is fixed when the first frame is sealed.
        self._numbering = 0
        self._sealed_frames = 0
        self._release_at = 0

    @classmethod
    def from_settings(cls, settings: ModelSettings, time_unit: TimeUnit = "auto") -> Self:
        return cls(time_unit=time_unit, **asdict(settings))

    # Events and frames

    def ingest(self, src: Any, dst: Any, ts: Any) -> Intake:
        """Take events, as equal-length lists or arrays in any order. Closes nothing.

        If a value is unusable, raises `InputError` and takes none of them.
        """
        return self.add(to_batch(src, dst, ts, self._time_unit))

    def add(self, batch: EventBatch) -> Intake:
        """Take checked events. One whose frame is sealed counts in the oldest open frame."""
        if len(batch) > _EVENTS_AT_ONCE:
            starts = range(0, len(batch), _EVENTS_AT_ONCE)
            parts = [self.add(batch[start : start + _EVENTS_AT_ONCE]) for start in starts]
            return Intake(*map(sum, zip(*parts, strict=True)))
        src, dst = self._ids.intern(batch.src), self._ids.intern(batch.dst)
        events = Events(src, dst, batch.ts, self.window.index(batch.ts))
        events = events.select((src != dst).nonzero()[0])
        late = 0
        if self._sealed_frames:
            oldest_open = self._sealed_frames + 1 - self._numbering
            late = int(np.count_nonzero(events.frame < oldest_open))
            np.maximum(events.frame, oldest_open, out=events.frame)
        self._waiting.add(events)
        return Intake(len(events.src), late, len(batch) - len(events.src))

    def advance(self, ts: Any) -> Update:
        """Close every frame that ends at or before a time."""
        return self.close(instant_ms(ts, self._time_unit))

    def flush(self) -> Update:
        """Close every frame up to that of the last event."""
        last = self._waiting.last_frame()
        if last is not None:
            self.seal(self.window.end(last))
        return self._close_sealed()

    def seal(self, ms: int) -> None:
        """Let the frames that end at or before `ms` take no more events, and leave their work.

        There are no frames before that of the earliest event.
        """
        last = self.window.index(int(ms)) - 1
        if not self._sealed_frames:
            first = self._waiting.first_frame()
            if first is None or first > last:
                return
            self._numbering = 1 - first
        self._sealed_frames = max(self._sealed_frames, last + self._numbering)

    def close(self, ms: int) -> Update:
        """`advance` to a time in milliseconds. Frames sealed beyond it close too."""
        self.seal(ms)
        return self._close_sealed()

    # Predictions

    def top(self, node: str | int, scorer: str) -> list[Prediction]:
        """A node's list, best first; empty for an unknown node."""
        ranking, (number,) = self._ranking(scorer), self._find(node)
        if number >= len(ranking.sizes):
            return []
        entries = ranking.listed(number)
        others = self._ids.text(entries["node"].copy()).to_pylist()
        return [
            Prediction(other, rounded(key * ranking.formula.scale), bool(detail & 1))
            for other, (key, _, detail) in zip(others, entries.tolist(), strict=True)
        ]

    def score(self, node: str | int, other: str | int, scorer: str) -> float:
        """Any pair's score, whether or not it is excluded; 0 if it has no link and no wedge."""
        formula = FORMULAS[check_scorer(scorer, FORMULAS)](self._graph, self.settings)
        one, two = self._find(node, other)
        if one == two or max(one, two) >= len(self._graph.adjacency.nodes):
            return 0.0
        key = pairs.pair_key(self._graph.adjacency, self._ids.ranks, formula, one, two)
        return rounded(key * formula.scale)

    def top_pairs(self, scorer: str) -> list[Pair]:
        """The `top_k` pairs of the whole graph, best first."""
        ranking = self._ranking(scorer)
        nodes, entries = pairs.best_pairs(ranking.board.lists, self._ids.ranks, ranking.board.k)
        names = self._ids.text(np.concatenate([nodes, entries["node"]])).to_pylist()
        return [
            Pair(node, other, rounded(key * ranking.formula.scale), bool(detail & 1))
            for node, other, (key, _, detail) in zip(
                names, names[len(nodes) :], entries.tolist(), strict=False
            )
        ]

    def lists(self, scorer: str, nodes: Sequence[str] | None = None) -> Iterator[Lists]:
        """Every non-empty list, or else those of some nodes, encoded."""
        ranking = self._ranking(scorer)
        if nodes is None:
            yield from self._encode(ranking, ranking.sizes.nonzero()[0].astype(np.uint32))
            return
        ids = arrow.from_strings(list(nodes))
        numbers = self._ids.find(ids)
        has_list = numbers < len(ranking.sizes)
        yield from self._encode(ranking, numbers[has_list])
        if not has_list.all():
            yield Lists.absent(ids.take(arrow.from_numpy(np.flatnonzero(~has_list))))

    # Progress and size

    @property
    def frame(self) -> int:
        """The number of the last closed frame, or 0."""
        return self._graph.frame

    @property
    def as_of_ms(self) -> int | None:
        """The end of the last closed frame."""
        return self._end_of(self.frame)

    @property
    def sealed_ms(self) -> int | None:
        """The end of the last sealed frame."""
        return self._end_of(self._sealed_frames)

    def next_event_frame_end(self) -> int | None:
        """The end of the earliest open frame that holds an event."""
        sealed = self._sealed_frames - self._numbering if self._sealed_frames else None
        index = self._waiting.first_frame(after=sealed)
        return None if index is None else self.window.end(index)

    @property
    def waiting(self) -> int:
        """Events whose frames have not closed."""
        return len(self._waiting)

    @property
    def node_count(self) -> int:
        """Nodes that have a pair in the graph."""
        return self._graph.node_count

    @property
    def pair_count(self) -> int:
        return self._graph.pair_count

    @property
    def mean_edge_weight(self) -> float:
        """The mean of LCF's weights over the graph's pairs."""
        return self._graph.mean_edge_weight

    # Saving

    def state(self) -> dict[str, NDArray[Any]]:
        """A copy of all that cannot be computed again, as flat arrays of numbers."""
        frames = saving.Frames(self.frame, self._sealed_frames, self._numbering)
        return saving.save(frames, self._ids, self._graph, self._waiting, self._nodes_in_use())

    @classmethod
    def from_state(
        cls,
        settings: ModelSettings,
        state: Mapping[str, NDArray[Any]],
        time_unit: TimeUnit = "auto",
    ) -> Self:
        """The predictor that gave a `state`, given the same `STATE_SETTINGS`.

        A shorter `horizon` is fine too, and drops the pairs that are past it at once.
        Raises `DamagedSnapshotError` if no predictor could have given it.
        """
        predictor = cls.from_settings(settings, time_unit)
        _, predictor._sealed_frames, predictor._numbering = saving.restore(
            state, predictor.window, predictor._ids, predictor._graph, predictor._waiting
        )
        predictor._refresh(None)
        return predictor

    def __reduce__(self) -> tuple[Any, ...]:
        # Some arrays are views of others, which a plain copy would tear apart.
        return self.from_state, (self.settings, self.state(), self._time_unit)

    def _close_sealed(self) -> Update:
        frames, waiting = self._sealed_frames - self.frame, self.waiting
        kinds, changed = Kinds(), dict.fromkeys(self._rankings, _NO_NODES)
        if frames:
            kinds, changes = self._apply_sealed()
            changed = self._refresh(changes)
        frame = self.frame

        def encode_changed(scorer: str, include_empty: bool) -> Iterator[Lists]:
            if self.frame != frame:
                raise RuntimeError(f"frame {frame}'s lists are gone: frame {self.frame} has closed")
            ranking, nodes = self._rankings[scorer], changed[scorer]
            return self._encode(
                ranking, nodes if include_empty else nodes[ranking.sizes[nodes] > 0]
            )

        if frames and len(self._ids) > self._release_at:
            self._release_ids(*changed.values())
        applied = waiting - self.waiting
        return Update(
            frame, self.as_of_ms, frames, applied, kinds, changed, self._ids.names, encode_changed
        )

    def _apply_sealed(self) -> tuple[Kinds, Changes | None]:
        """Bring the graph up to date. A backlog goes in parts, and changes too much to follow."""
        graph, through = self._graph, self._sealed_frames - self._numbering
        graph.reserve(self._ids.limit)
        parts = []
        while graph.frame < self._sealed_frames:
            # A part takes working memory, but may also cost a pass over the whole graph.
            size = min(max(graph.pair_count, _PART_EVENTS), 16 * _PART_EVENTS)
            last = self._waiting.end_of_part(through, size)
            changes, kinds = graph.close(
                self._waiting.take(last), self._numbering, last + self._numbering
            )
            graph.adjacency.tidy()
            parts.append(kinds)
        return Kinds(*map(sum, zip(*parts, strict=True))), changes if len(parts) == 1 else None

    def _refresh(self, changes: Changes | None) -> dict[str, Nodes]:
        ranks = self._ids.ranks
        return {name: ranking.refresh(ranks, changes) for name, ranking in self._rankings.items()}

    def _release_ids(self, *still_named: Nodes) -> None:
        """Forget the nodes that nothing refers to, so that memory levels off under a horizon."""
        kept = self._nodes_in_use(*still_named)
        if len(kept) < 0.9 * len(self._ids):
            self._ids.keep_only(kept)
        self._release_at = len(self._ids) * 5 // 4

    def _nodes_in_use(self, *others: Nodes) -> Nodes:
        self._graph.reserve(self._ids.limit)
        in_use = self._graph.adjacency.nodes["size"] > 0
        self._waiting.mark_nodes(in_use)
        for nodes in others:
            in_use[nodes] = True
        return np.flatnonzero(in_use).astype(np.uint32)

    def _ranking(self, scorer: str) -> Ranking:
        return self._rankings[check_scorer(scorer, self._rankings)]

    def _find(self, *nodes: str | int) -> list[int]:
        numbers: list[int] = self._ids.find(arrow.from_strings(list(map(to_id, nodes)))).tolist()
        return numbers

    def _encode(self, ranking: Ranking, nodes: Nodes) -> Iterator[Lists]:
        return encode(self._ids, ranking, nodes, self.frame, format_ms(self.as_of_ms or 0))

    def _end_of(self, frame: int) -> int | None:
        return self.window.end(frame - self._numbering) if frame else None
