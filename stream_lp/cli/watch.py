"""`stream-lp watch`."""

from dataclasses import dataclass
from typing import get_args

import click

from stream_lp.cli.options import command
from stream_lp.kafka.settings import KafkaSettings
from stream_lp.settings import ScorerName, setting


@dataclass(frozen=True, kw_only=True)
class WatchSettings:
    """What to show."""

    output: str = setting("predictions", help="Prefix of the output topics.", metavar="PREFIX")
    scorers: tuple[ScorerName, ...] = setting(
        get_args(ScorerName), help="Score to rank by; repeat for several.", name="scorer"
    )
    once: bool = setting(False, help="Show the present predictions and exit.")


@command(showing=WatchSettings, kafka=KafkaSettings)
@click.argument("node", required=False)
def watch(node: str | None, showing: WatchSettings, kafka: KafkaSettings) -> None:
    """Follow the predictions that `run` publishes.

    Shows the present ones, and then each change until Ctrl-C. It only reads.

    \b
    Each frame, with the best pairs of the whole graph:
      stream-lp watch --bootstrap-servers localhost:9092
    One node's lists:
      stream-lp watch 42 --bootstrap-servers localhost:9092
    """
    from stream_lp.cli.watching import watch_frames, watch_node
    from stream_lp.events.ids import to_id
    from stream_lp.kafka import connect

    with connect(kafka) as cluster:
        if node is None:
            watch_frames(cluster, showing.output, showing.scorers, showing.once)
        else:
            watch_node(cluster, showing.output, showing.scorers, showing.once, to_id(node))
