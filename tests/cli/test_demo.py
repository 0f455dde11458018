import io

from rich.console import Console

from stream_lp import LinkPredictor, demo
from stream_lp.cli import demo_screen, views
from stream_lp.errors import StateError
from stream_lp.events.duration import DAY_MS
from stream_lp.service.publisher import Publisher
from stream_lp.synthetic import START_MS
from tests.cli.invoking import invoke


def test_each_day_is_judged_by_the_lists_of_the_day_before():
    events, predictor = demo.messages(seed=1), LinkPredictor.from_settings(demo.MODEL)
    predictor.add(events)
    days = list(demo.play(events, days=4))
    for number, day in enumerate(days, 1):
        for scorer, foreseen in day.foreseen.items():
            assert foreseen == [
                link
                for link in day.new_links
                if any(one.node in link for node in link for one in predictor.top(node, scorer))
            ]
        before = predictor.pair_count
        predictor.close(START_MS + number * DAY_MS)
        assert (day.frame.frame, len(day.new_links)) == (number, predictor.pair_count - before)
    assert days[-1].foreseen["event"]


def test_it_ends_by_itself_without_a_terminal():
    result = invoke("demo")
    assert (result.exit_code, "\x1b" in result.output) == (0, False)
    assert result.stdout.count("new links, foreseen") == demo.DAYS
    assert "Day 28 of 28" in result.stdout


def test_a_service_that_fails_ends_it_with_the_cause(monkeypatch):
    def fail(*_):
        raise StateError("the real cause")

    monkeypatch.setattr(Publisher, "publish", fail)
    result = invoke("demo")
    assert (result.exit_code, result.stderr.splitlines()[-1]) == (1, "Error: the real cause")


def test_a_terminal_gets_a_picture_that_fits(monkeypatch):
    screen = Console(file=io.StringIO(), force_terminal=True, force_interactive=True, _environ={})
    monkeypatch.setattr(views, "console", lambda: screen)
    monkeypatch.setattr(demo_screen, "_SECONDS_A_DAY", 0)
    monkeypatch.setattr(demo_screen, "play", lambda events: demo.play(events, days=3))
    assert invoke("demo").exit_code == 0
    last_picture = screen.file.getvalue().rpartition("Day 3 of 28")[2]
    assert "may know" in last_picture
    assert last_picture.count("\n") < 24
