"""What can go wrong with workers."""

from stream_lp.errors import StreamLPError


class WorkerLostError(StreamLPError):
    """A worker is gone, and the graph with it. A new predictor gets new workers."""

    def __str__(self) -> str:
        return f"a worker was lost: {self.args[0]}"
