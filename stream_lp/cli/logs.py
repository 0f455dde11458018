"""The program's own log, on standard error."""

import logging
import sys

import click


class _StandardError(logging.Handler):
    """Looks the stream up for each line, since a progress bar takes it over for a while."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            click.echo(self.format(record), file=sys.stderr)
        except OSError:
            self.handleError(record)


def start_logging(*, timestamps: bool = False, level: int | str = logging.INFO) -> None:
    """Plain sentences suit a command that ends; a service wants times and levels too."""
    handler = _StandardError()
    if timestamps:
        layout = "%(asctime)s %(levelname)s %(message)s"
        handler.setFormatter(logging.Formatter(layout, "%Y-%m-%dT%H:%M:%S%z"))
    log = logging.getLogger("stream_lp")
    log.handlers = [handler]
    log.setLevel(level)
