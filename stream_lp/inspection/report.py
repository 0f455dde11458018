"""All that `inspect` finds, in one structure."""

import dataclasses
import time
from typing import Any

import msgspec
import numpy as np

from stream_lp.errors import InputError
from stream_lp.events.meetings import Meetings
from stream_lp.events.settings import InputSettings
from stream_lp.events.strays import Strays, stray_age_ms
from stream_lp.events.times import format_ms
from stream_lp.events.window import Window
from stream_lp.inspection import advice
from stream_lp.inspection.advice import Advice
from stream_lp.inspection.guessing import (
    guess,
    kinds_of_record,
    names_a_kind,
    names_an_object,
    passing,
)
from stream_lp.inspection.memory import Estimator, Memory
from stream_lp.inspection.shape import Shape, numbered, shape_of
from stream_lp.inspection.sources import Sample, Source
from stream_lp.inspection.survey import Field, survey
from stream_lp.inspection.timing import (
    Disorder,
    Span,
    StrayTimes,
    disorder_of,
    span_of,
    units_of,
)

_MOST_EVENTS = 10_000_000


class Reading(msgspec.Struct):
    kind: str
    name: str
    format: str
    complete: bool
    #: How much of the whole was read, if that can be told.
    share: float | None
    records: int
    filtered: int
    empty: int
    tombstones: int
    unusable: int
    first_reason: str | None


class FieldReport(msgspec.Struct):
    name: str
    kind: str
    #: The share of the surveyed records in which it has a value.
    present: float
    example: str | None
    role: str | None


class Report(msgspec.Struct):
    source: Reading
    fields: list[FieldReport]
    time: Span
    disorder: Disorder
    strays: StrayTimes
    graph: Shape
    memory: Memory
    notes: list[str]
    #: Where events are found, and the rest of the suggested configuration.
    settings: InputSettings
    advice: list[Advice]

    @property
    def config(self) -> dict[str, Any]:
        return {one.key: one.value for one in self.advice if one.taken}


def inspect(source: Source, given: InputSettings, window: str | None) -> Report:
    fields, count = survey(source.surveyed), len(source.surveyed)
    chosen = passing(source.surveyed, fields, given)
    among = fields if len(chosen) == count else survey(chosen)
    settings = guess(among, len(chosen), given, source.found, stamped=source.kind == "topic")
    sample = source.sample(settings)
    if not sample.events:
        cause = sample.first_reason or "nobody meets in any record"
        raise InputError(f"{source.name} gives no event as {_roles(settings)}: {cause}")
    by_path = {field.path: field for field in fields}

    ids, runs = numbered([sample.runs.pop(partition) for partition in sorted(sample.runs)])
    meetings = runs[0] if len(runs) == 1 else Meetings.concat(runs)
    first, last = _real_span(meetings, Window(window or "1d"))
    real = (meetings.ts >= first) & (meetings.ts <= last)
    distant = meetings.ts[~real]
    meetings = meetings[real] if len(distant) else meetings
    in_order = [run.ts[(run.ts >= first) & (run.ts <= last)] for run in runs]
    disorder, ahead = disorder_of([times for times in in_order if len(times)])
    odd = [*distant[:1], *ahead[:1]]
    strays = StrayTimes(len(distant), len(ahead), format_ms(odd[0]) if odd else None)

    timed = by_path.get(settings.ts_field)
    units = (
        units_of([*timed.values.values()], settings.time_unit) if timed else ["Kafka's timestamps"]
    )
    times = np.sort(meetings.ts[~np.isin(meetings.ts, ahead)] if len(ahead) else meetings.ts)
    oldest = [ms for ms in sample.oldest if ms > first - stray_age_ms(Window("1d"))]
    span = span_of(times, min(oldest, default=None), units, meetings.event_count)

    frames = Advice("window", window, "as given") if window else advice.window_for(span)
    shape = shape_of(ids, meetings, Window(frames.value), _MOST_EVENTS)
    whole = meetings.event_count / shape.events / (sample.share or 1)
    model, memory = _model_and_memory(shape, span, Window(frames.value), whole)
    skipping = source.kind == "file" and sample.unusable > 0
    suggested = settings
    if source.found == settings.roles:
        # Naming columns that are found anyway would keep `run` from reading what `feed` sends.
        as_given = {f"{role}_field": path for role, path in given.roles.items()}
        suggested = dataclasses.replace(settings, **as_given)  # type: ignore[arg-type]
    return Report(
        source=_reading(source, sample),
        fields=[_described(field, count, settings) for field in fields],
        time=span,
        disorder=disorder,
        strays=strays,
        graph=shape,
        memory=memory,
        notes=_notes(fields, settings, span, shape, meetings.event_count),
        settings=suggested,
        advice=[
            *[Advice("skip_bad_rows", True, "see the unusable rows above")] * skipping,
            frames,
            advice.lateness_for(disorder, Window(frames.value)),
            *model,
        ],
    )


def _real_span(meetings: Meetings, window: Window) -> tuple[int, ...]:
    strays = Strays(stray_age_ms(window))
    strays.sift(meetings)
    strays.finish(time.time_ns() // 10**6)
    return strays.span


def _model_and_memory(
    shape: Shape, span: Span, window: Window, whole: float
) -> tuple[list[Advice], Memory]:
    """`whole` says how many times the events of `shape` there are in all."""
    scorers = advice.scorers_for(shape)
    estimator = Estimator(shape, scorers[-1].value)
    per_ms = (span.events_per_second or 0) / 1000 / shape.events
    frame, later = per_ms * window.length_ms, whole + per_ms * advice.YEAR_MS
    horizon = advice.horizon_for(estimator, frame, later)
    held = min(whole, horizon.value * frame) if horizon.taken else whole
    later = min(later, horizon.value * frame) if horizon.taken else later
    nodes, pairs = estimator.size(held)
    memory = Memory(
        nodes=nodes,
        pairs=pairs,
        run_bytes=estimator.bytes(held, shape.busiest_frame_events),
        replay_bytes=estimator.bytes(held, whole * shape.events),
        run_bytes_in_a_year=estimator.bytes(later, shape.busiest_frame_events) if per_ms else None,
    )
    return [horizon, advice.exclude_for(shape, horizon.taken), *scorers], memory


def _notes(
    fields: list[Field], settings: InputSettings, span: Span, shape: Shape, events: int
) -> list[str]:
    notes = []
    if span.first.startswith("1970-01") and "seconds" in span.units:
        notes.append(
            "Times start in 1970, so they seem to count from a beginning of their own. That is "
            "fine if they are seconds. If not, set --time-unit; a spreadsheet's day numbers must "
            "be saved as ISO dates."
        )
    for field in filter(names_a_kind, kinds_of_record(fields)):
        if len(field.counts) > 1 and field.path not in settings.filter_fields:
            common = field.counts.most_common(5)
            shares = ", ".join(f"{kind} {n / field.counts.total():.0%}" for kind, n in common)
            notes.append(
                f"Records differ in {field.path} ({shares}), and all count. To take one kind: "
                f"--filter '{field.path}={common[0][0]}'"
            )
    sides = shape.sides
    if sides and 0 < sides.both <= 0.01 * min(sides.sources, sides.destinations):
        notes.append(
            f"It would be two-sided, but for {sides.both:,} ids that are both a src and a dst."
        )
    elif sides and sides.both and names_an_object(Field(settings.dst_field, {})):
        notes.append(
            f"If {settings.src_field} and {settings.dst_field} are different kinds of thing, give "
            f"their ids different prefixes: {sides.both:,} ids occur in both, and each is one node."
        )
    if shape.events < events:
        notes.append(f"The graph is that of the first {shape.events:,} of {events:,} events.")
    return notes


def _reading(source: Source, sample: Sample) -> Reading:
    return Reading(
        *(source.kind, source.name, source.format, sample.share == 1, sample.share),
        *(sample.records, sample.filtered, sample.empty, sample.tombstones, sample.unusable),
        sample.first_reason,
    )


def _described(field: Field, count: int, settings: InputSettings) -> FieldReport:
    roles = dict.fromkeys(settings.filter_fields, "filter")
    roles |= {path: role for role, path in settings.roles.items()}
    example = next((str(value)[:60] for value in field.values.values() if value != []), None)
    return FieldReport(
        field.path, field.kind, len(field.values) / count, example, roles.get(field.path)
    )


def _roles(settings: InputSettings) -> str:
    return ", ".join(f"{role} = {path!r}" for role, path in settings.roles.items())
