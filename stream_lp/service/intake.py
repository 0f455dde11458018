"""From records to the engine: each is counted, and then accepted, rejected or ignored.

Once the floor is known, a record's fate depends only on the record and on which frames have
closed, never on batches or the clock. That is what lets recovery repeat it.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from stream_lp.events.batch import EventBatch
from stream_lp.events.records import Decoded, RecordDecoder
from stream_lp.events.settings import InputSettings
from stream_lp.events.times import format_ms
from stream_lp.kafka.interface import Records
from stream_lp.service.clock import Clock
from stream_lp.service.front import QUORUM
from stream_lp.service.history import History
from stream_lp.service.lookout import Lookout
from stream_lp.service.origin import Origin, age_ms
from stream_lp.service.pacing import Pacer
from stream_lp.service.state import State
from stream_lp.service.watermarks import HISTORY


@dataclass(frozen=True, slots=True)
class _Arrival:
    records: Records
    decoded: Decoded
    at: float


class Intake:
    def __init__(self, state: State, fields: InputSettings, clock: Clock, lookout: Lookout) -> None:
        self.origin = Origin(state.predictor.window, clock)
        self.pacer = Pacer()
        self._state, self._clock, self._lookout = state, clock, lookout
        self._decoder = RecordDecoder(fields)
        self._unjudged: list[_Arrival] = []

    @property
    def unjudged(self) -> int:
        """How many of the feed's first events are waiting for the floor."""
        return sum(len(arrival.decoded.events) for arrival in self._unjudged)

    def take(self, records: Records) -> None:
        state, tally = self._state, self._state.progress.tally
        decoded = self._decoder.decode(records.values, records.timestamps)
        tally.read += len(records)
        tally.tombstones += decoded.tombstones
        for position, reason in decoded.rejected:
            state.rejections.add(records, position, "unreadable", reason)
        if not len(decoded.events):
            return
        arrival = _Arrival(records, decoded, self._clock.now())
        if state.progress.floor_ms is None:
            self.origin.observe(records.partition.number, decoded.events.ts)
            self._unjudged.append(arrival)
        else:
            self._admit(arrival, state.progress.floor_ms)

    def judge_first_events(self, expected: Collection[int]) -> None:
        """Fix the floor if enough has been heard, though more may come from these partitions."""
        floor = self._state.progress.floor_ms = self.origin.floor(expected)
        if floor is not None:
            for arrival in self._unjudged:
                self._admit(arrival, floor)
            self._unjudged.clear()

    def take_history(self, events: EventBatch) -> None:
        """Start from a file's events, before any record. All count, as they do in `replay`."""
        state, progress = self._state, self._state.progress
        state.history = History.of(events)
        progress.history = state.history.digest
        progress.floor_ms = int(events.ts.min()) - age_ms(state.predictor.window)
        progress.tally.history = len(events)
        state.watermarks.observe(HISTORY, np.sort(events.ts)[-QUORUM:], self._clock.now())
        self._add(events)

    def _admit(self, arrival: _Arrival, floor: int) -> None:
        state, events = self._state, arrival.decoded.events
        if events.ts.min() < floor:
            self._reject_strays(arrival, floor)
            events = events[events.ts >= floor]
            if not len(events):
                return
        partition, closed_ms = arrival.records.partition.number, state.predictor.sealed_ms
        # A late event says nothing about how far its partition has come.
        timely = events.ts
        if closed_ms is not None and timely.min() < closed_ms:
            state.watermarks.observe_late(closed_ms, arrival.at)
            timely = timely[timely >= closed_ms]
        if len(timely):
            state.watermarks.observe(partition, timely, arrival.at)
            self.pacer.observe(partition, timely, arrival.at)
        if state.history and (repeats := state.history.holds(events, closed_ms)).any():
            state.progress.tally.in_history += int(repeats.sum())
            events = events[~repeats]
        self._add(events)

    def _reject_strays(self, arrival: _Arrival, floor: int) -> None:
        times = arrival.decoded.events.ts
        began = format_ms(floor + age_ms(self._state.predictor.window))
        for row in np.flatnonzero(times < floor).tolist():
            reason = f"its time, {format_ms(int(times[row]))}, is long before the feed's, {began}"
            position = int(arrival.decoded.positions[row])
            self._state.rejections.add(arrival.records, position, "stray-time", reason)

    def _add(self, events: EventBatch) -> None:
        with self._lookout.changing():
            added = self._state.predictor.add(events)
        tally = self._state.progress.tally
        tally.accepted += added.accepted
        tally.late += added.late
        tally.self_loops += added.ignored
