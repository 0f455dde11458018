"""Printing what `evaluate` and `tune` found."""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from stream_lp.evaluation.summary import Result
    from stream_lp.evaluation.tuning import Tuning


def show(result: "Result | Tuning", as_json: bool) -> None:
    import msgspec

    from stream_lp.evaluation.summary import Table, summary

    if as_json:
        click.echo(msgspec.json.encode(result))
        return
    parts = (
        _aligned([[part.title, *part.headings[1:]], *part.rows])
        if isinstance(part, Table)
        else click.wrap_text(part, width=88)
        for part in summary(result)
    )
    click.echo("\n\n".join(parts))


def _aligned(rows: list[list[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    heading, *lines = (
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows
    )
    return "\n".join([click.style(heading, bold=True), *lines])
