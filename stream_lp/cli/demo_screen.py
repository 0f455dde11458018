"""The demo as it is shown: a live picture in a terminal, and a line a day anywhere else."""

import logging
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing

from rich.console import Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.text import Text

from stream_lp.cli import views
from stream_lp.demo import DAYS, MODEL, USERS, Day, messages, play

_SECONDS_A_DAY = 0.5
_ROWS = 5
_BARS = "▁▂▃▄▅▆▇█"
# Either end's list may hold a link.
_CHANCE = 2 * MODEL.top_k / (USERS - 1)

_OPENING = f"Generated messages among {USERS:,} users, through the real service."
_CLOSING = """\
Your own file:  stream-lp replay messages.csv --window 1d --exclude ever
Live on Kafka:  stream-lp run --help"""


def show_demo(seed: int) -> None:
    logging.getLogger("stream_lp.service").setLevel(logging.WARNING)
    console = views.console()
    console.print(_OPENING)
    days: list[Day] = []
    with closing(play(messages(seed))) as coming, Live(console=console, auto_refresh=False) as live:
        for day in coming:
            days.append(day)
            live.update(_picture(days), refresh=True)
            if console.is_interactive:
                time.sleep(_SECONDS_A_DAY)
            else:
                console.print(_line(day))
    console.print(_CLOSING if console.is_interactive else f"\n{_CLOSING}")


def _line(day: Day) -> str:
    hits = ", ".join(f"{len(links)} by {scorer}" for scorer, links in day.foreseen.items())
    return (
        f"Day {day.frame.frame:2}: {day.frame.events:5,} messages, "
        f"{len(day.new_links)} new links, foreseen: {hits}"
    )


def _picture(days: list[Day]) -> RenderableType:
    frame = days[-1].frame
    size = (
        f"{sum(day.frame.events for day in days):,} messages, {frame.nodes:,} users, "
        f"{frame.pairs:,} links, {sum(sum(day.frame.lists.values()) for day in days):,} lists sent"
    )
    parts = [
        Text(size, "dim"),
        "",
        _suggestions(days),
        "",
        Text.assemble(
            (f"New links that were in a top {MODEL.top_k} the day before", "bold"),
            (f" (by chance: {_CHANCE:.0%})", "dim"),
        ),
        *(_record(days, scorer) for scorer in MODEL.scorers),
        "",
        Text("Came true today", "bold"),
        _came_true(days[-1]),
    ]
    title = Text.assemble((f"Day {frame.frame} of {DAYS}", "bold"), f", as of {frame.as_of[:10]}")
    return Panel(
        Group(*parts), title=title, title_align="left", border_style=views.ACCENT, width=78
    )


def _suggestions(days: list[Day]) -> RenderableType:
    """The best pairs of all, beside the list of the user who was busiest on the first day."""
    day, scorer = days[-1], MODEL.scorers[0]
    [(user, _)] = Counter(sorted(node for link in days[0].new_links for node in link)).most_common(
        1
    )
    found = day.lists[scorer].get(user)
    rows = [(views.plain(one.node), one.score, False) for one in found.predictions] if found else []
    mine = views.ranking(f"Whom {user} may know", rows[:_ROWS])
    return views.side_by_side([views.top_pairs(day.frame, [scorer], _ROWS), mine])


def _record(days: list[Day], scorer: str) -> Text:
    judged = days[1:]  # nothing is known before the first day
    hits = sum(len(day.foreseen[scorer]) for day in judged)
    links = sum(len(day.new_links) for day in judged)
    rates = [len(day.foreseen[scorer]) / max(len(day.new_links), 1) for day in judged]
    return Text.assemble(
        f"{scorer:6}",
        (_sparkline(rates).ljust(DAYS), views.ACCENT),
        (f"{hits / max(links, 1):6.1%}", "bold"),
        (f"  {hits:,} of {links:,}", "dim"),
    )


def _came_true(day: Day) -> Text:
    links = dict.fromkeys(link for found in day.foreseen.values() for link in found)
    lines = [f"✓ {' met '.join(sorted(link))}" for link in list(links)[:2]]
    more = f"   and {len(links) - 2} more" if len(links) > 2 else ""
    return Text.assemble(("   ".join(lines), "green"), (more if links else "nothing yet", "dim"))


def _sparkline(values: Sequence[float]) -> str:
    top = max(values, default=0) or 1
    return "".join(_BARS[round(value / top * (len(_BARS) - 1))] for value in values)
