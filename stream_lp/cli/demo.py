"""`stream-lp demo`."""

import click


@click.command()
@click.option("--seed", type=click.IntRange(0), default=0, help="Another seed makes another feed.")
def demo(seed: int) -> None:
    """Watch predictions arrive and come true, with no broker.

    Four weeks of generated messages among 2,000 users go through the real service, over a broker
    in memory. Each day it suggests whom each user may know, and the next day shows how many of
    the new links it had suggested. It ends by itself.
    """
    from stream_lp.cli.demo_screen import show_demo

    show_demo(seed)
