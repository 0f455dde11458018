"""Brings the state to the last published frame, and the output topics into line with it.

The input and control topics are the log, the frames topic says where in them each frame was cut,
and a snapshot only saves time. So a first start, a restart, a rebuild from nothing and the return
of a lost broker are all this one procedure.
"""

import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial
from threading import Event

import msgspec
from msgspec.structs import astuple

from stream_lp.errors import DamagedSnapshotError, InputError, RegistryOutageError, StateError
from stream_lp.files.reader import read_events
from stream_lp.kafka.interface import Cluster, Records, Topic
from stream_lp.results import Update
from stream_lp.service.configuration import Configuration
from stream_lp.service.control_log import ControlLog
from stream_lp.service.controls import obey
from stream_lp.service.corrections import corrections
from stream_lp.service.formats import FrameRecord, Positions, Progress, Rejection
from stream_lp.service.frame_log import FrameLog
from stream_lp.service.gaps import InputLog, afresh
from stream_lp.service.intake import REGISTRY_RETRY_SECONDS, Intake
from stream_lp.service.lookout import RECENT_FRAMES
from stream_lp.service.memory import MemoryGuard
from stream_lp.service.metrics import REGISTRY_AWAY, Monitor
from stream_lp.service.outputs import Outputs
from stream_lp.service.publisher import Publisher
from stream_lp.service.rereader import Rereader
from stream_lp.service.source import numbered
from stream_lp.service.state import State
from stream_lp.state.store import SnapshotStore

log = logging.getLogger(__name__)


class StoppedError(Exception):
    """Ends a recovery that is no longer wanted."""


class Recovery:
    state: State
    intake: Intake

    def __init__(
        self,
        cluster: Cluster,
        outputs: Outputs,
        config: Configuration,
        monitor: Monitor,
        memory: MemoryGuard,
        stopping: Event,
    ) -> None:
        self._cluster, self._outputs, self._config = cluster, outputs, config
        self._monitor, self._memory, self._stopping = monitor, memory, stopping
        self._frames = FrameLog(cluster, outputs.frames, config)
        self._last: FrameRecord | None = None
        #: Whether the state may differ from the one that made the published lists.
        self._audit = False

    def run(self, store: SnapshotStore, stack: ExitStack) -> Publisher:
        """Recover, and return the publisher, which the stack will close."""
        # 1. Catch up before fencing, so that a start that is refused stops no running instance.
        self._load(store)
        self._replay(earlier=RECENT_FRAMES)
        # 2. Become the one writer. That settles the last transaction, which may add a frame.
        publisher = stack.enter_context(
            Publisher(self._cluster, self._outputs, self.state, self._config, self._monitor)
        )
        self._replay()
        self._close_replayed()
        self._note_rejections(publisher)
        # 3. Obey the controls since the last frame. No list goes out before the last of them.
        controlled = self._obey_the_rest()
        # 4. Mend those lists, and whatever was written after the last frame's record.
        with publisher.correcting():
            for scorer, topic in self._outputs.lists.items():
                self._correct(publisher, scorer, topic, controlled[scorer])
        return publisher

    def _load(self, store: SnapshotStore) -> None:
        config = self._config
        try:
            progress = partial(self._report, "loading the snapshot")
            loaded = store.load(partial(State.restore, config), progress)
        except DamagedSnapshotError:
            log.warning("no snapshot is sound, so the state is rebuilt from the input")
            loaded = None
        first = None if loaded else self._frames.first()
        self.state = loaded or State.new(config, self._beginning(first))
        self.intake = Intake(self.state, config, self._monitor.lookout)
        if saved := self.state.saved:
            log.info("loaded the snapshot of frame %d", saved.frame)
            if saved.settings.horizon != config.model.horizon:
                self._audit = True
                log.warning("the horizon is now %s, so older pairs are gone", config.model.horizon)
            if config.service.history and not self.state.history:
                raise StateError(
                    f"the state in {config.service.state_dir} did not start from a history file, "
                    f"and none can be added; drop --history, or empty it and {self._afresh}"
                )
        else:
            self._audit = True
            self._load_history(first)

    def _beginning(self, first: FrameRecord | None) -> Progress:
        """Where to read from with no snapshot: where the published frames began, if any."""
        log_now = InputLog(self._cluster, self._config.service)
        if not first:
            return Progress(log_now.unread())
        return Progress(log_now.for_rebuild(first.recovery.progress.input))

    def _load_history(self, first: FrameRecord | None) -> None:
        if path := self._config.service.history:
            self._report("reading the history file", 0, 1)
            read = partial(read_events, path, self._config.fields, self._config.file)
            events = read(window=self.state.predictor.window)
            if first and first.recovery.progress.tally.history > len(events):
                events = read()  # Format 1's frames were made with the file's stray times too.
            if not len(events):
                raise InputError(f"the history file {path} holds no events")
            self.intake.take_history(events)
            log.info("read %s events from %s", f"{len(events):,}", path)

    def _replay(self, earlier: int = 0) -> None:
        """Read the input to each recorded cut that the state lacks, and seal its frames."""
        state = self.state
        records = self._frames.since(state.bookmark, earlier)
        # Asked after the frames' end, the input's end lies beyond all of their cuts.
        log_now = InputLog(self._cluster, self._config.service)
        self._audit |= log_now.resume(state.progress)
        span = state.progress.input
        first, total = sum(span.stop.values()), sum(log_now.end.values())
        with ExitStack() as stack:
            stack.enter_context(closing(records))
            controls = stack.enter_context(self._control_log())
            rereader = None
            for bookmark, record in records:
                self._last, state.bookmark = record, bookmark
                self._monitor.lookout.remember(record)
                cut, sealed = record.recovery, state.predictor.sealed_ms
                if sealed is not None and cut.as_of_ms <= sealed:
                    continue
                self._adopt(cut.progress)
                rereader = rereader or stack.enter_context(Rereader(self._cluster, span))
                for batch in rereader.read_to(log_now.reachable(cut.progress.input)):
                    for piece in batch.pieces(self.intake.batch_size) if batch else ():
                        self._take(piece)
                    done = sum(span.stop.values()) - first
                    self._report("reading the input again", done, total - first)
                for _ in self._obey(controls.read_to(cut.progress.control)):
                    # Several partitions may have been read in another order the first time.
                    self._audit |= len(state.progress.control.input.stop) > 1
                state.predictor.seal(cut.as_of_ms)
                # On a two-sided feed, the closed frames decide which later records are rejected.
                crowded = state.predictor.waiting > self._memory.max_waiting
                if crowded or self._config.model.two_sided:
                    self._close_sealed()
                self._audit |= _essence(state.progress) != _essence(cut.progress)
            self._audit |= bool(controls.losses)

    def _take(self, records: Records) -> None:
        while True:
            self._check()
            try:
                return self.intake.take(records)
            except RegistryOutageError as error:
                if self._monitor.obstacle != REGISTRY_AWAY:
                    log.warning("%s: %s", REGISTRY_AWAY, error)
                self._monitor.obstacle = REGISTRY_AWAY
            self._stopping.wait(REGISTRY_RETRY_SECONDS)

    def _control_log(self) -> ControlLog:
        controls = ControlLog(self._cluster, self.state.progress.control, self._config.service)
        controls.resume(same_outputs=self.state.bookmark.topic_id == self._outputs.frames.id)
        return controls

    def _obey(self, batches: Iterable[Records | None]) -> Iterator[Update]:
        for records in batches:
            if records:
                self._close_sealed()
                yield obey(records, self.state, self._monitor.lookout)
            self._check()

    def _obey_the_rest(self) -> dict[str, set[str]]:
        """Gives the nodes whose lists that changes, for each scorer."""
        self._report("obeying the controls", 0, 1)
        controlled: dict[str, set[str]] = {scorer: set() for scorer in self._outputs.lists}
        with self._control_log() as controls:
            for update in self._obey(controls.read_rest()):
                for scorer, nodes in controlled.items():
                    nodes.update(update.changed(scorer))
        return controlled

    def _adopt(self, recorded: Progress) -> None:
        """Take over the decisions that were made when a frame's input was first read."""
        progress = self.state.progress
        if recorded.history != progress.history:
            then = "another history file" if progress.history else "a history file"
            raise StateError(
                f"the published frames began with {then if recorded.history else 'no history'}; "
                f"give --history as it was then, or {self._afresh}"
            )
        progress.floor_ms = recorded.floor_ms
        self.state.adopt_rejections(recorded)

    def _close_sealed(self) -> None:
        predictor = self.state.predictor
        if predictor.sealed_ms is not None and predictor.sealed_ms != predictor.as_of_ms:
            self.state.judge.learn(predictor.sealed_ms)
            predictor.close(predictor.sealed_ms)

    def _close_replayed(self) -> None:
        predictor, last = self.state.predictor, self._last
        self._report("computing the lists", 0, 1)
        self._close_sealed()
        if not last or last.recovery.as_of_ms < (predictor.as_of_ms or last.recovery.as_of_ms):
            self._audit = True  # The state is ahead of these topics: it was published elsewhere.
        elif (predictor.frame, predictor.as_of_ms) != (last.frame, last.recovery.as_of_ms):
            raise StateError(
                f"{self._outputs.frames.name} has frame {last.frame} end at {last.as_of}, but this "
                f"state, input and settings give frame {predictor.frame}, so they are not those "
                f"that made it; restore them, or {self._afresh}"
            )
        else:
            # What a scorer has learned also depends on when it was turned on, which no cut tells.
            for scorer in last.top_pairs.keys() & self._outputs.lists.keys():
                then = list(map(astuple, last.top_pairs[scorer]))
                self._audit |= predictor.top_pairs(scorer)[: len(then)] != then

    def _note_rejections(self, publisher: Publisher) -> None:
        topic, last = self._outputs.rejected, self._last
        known: Positions = {}
        if last and last.recovery.topic_ids.get(topic.name) == topic.id:
            known = last.recovery.rejected_offsets
            self.state.adopt_rejections(last.recovery.progress)
        start = self._cluster.start_offsets(topic.partitions[:1])
        start = {p: max(offset, known.get(p.number, 0)) for p, offset in start.items()}
        stop = self._cluster.end_offsets(topic.partitions[:1])
        for records in self._cluster.read(start, stop):
            for value in records.values:
                with suppress(msgspec.DecodeError, UnicodeError):  # It is not ours.
                    rejection = msgspec.json.decode(value or b"", type=Rejection)
                    self.state.rejections.note_published(rejection)
                    self.state.control_rejections.note_published(rejection)
        publisher.written[topic.name] = numbered(stop)

    def _correct(
        self, publisher: Publisher, scorer: str, topic: Topic, controlled: set[str]
    ) -> None:
        self._report(f"checking {topic.name}", 0, 1)
        last, trusted = self._last, {}
        if (
            last
            and last.recovery.settings == self._config.digest
            and last.recovery.topic_ids.get(topic.name) == topic.id
        ):
            trusted = last.offsets[topic.name]
        publisher.written[topic.name] = dict(trusted)
        audit = self._audit or not trusted
        chunks = corrections(
            self._cluster, topic, trusted, self.state.predictor, scorer, controlled, audit=audit
        )
        if sent := publisher.correct(scorer, chunks):
            log.info("sent %s lists to %s again", f"{sent:,}", topic.name)

    def _report(self, step: str, done: int, total: int) -> None:
        self._monitor.recovering(step, done / max(total, 1))
        self._check()

    def _check(self) -> None:
        self._memory.check()
        if self._stopping.is_set():
            raise StoppedError

    @property
    def _afresh(self) -> str:
        return afresh(self._config.service)


def _essence(progress: Progress) -> tuple[int, int, int]:
    """Counts that are the same whenever the same input was read to the same effect."""
    return progress.tally.accepted, progress.tally.late, progress.control.read
