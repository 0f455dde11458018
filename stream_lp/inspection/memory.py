"""The memory that a graph takes, from the bytes in docs/design.md."""

from dataclasses import dataclass

import msgspec

from stream_lp.inspection.shape import Shape

#: Python, the libraries and the loaded kernels.
_PROCESS = 250e6
_PAIR, _NODE, _WAITING_EVENT = 70, 260, 24
#: For each node, with lists of the default length.
_SCORER = {"event": 290, "lcf": 290, "blend": 600}


class Memory(msgspec.Struct):
    """Peak bytes of the whole process."""

    #: For all that the file or topic holds, which may be more than was read.
    nodes: int
    pairs: int
    run_bytes: int
    replay_bytes: int
    #: If events go on at the same rate, under the suggested horizon if there is one.
    run_bytes_in_a_year: int | None


@dataclass(frozen=True)
class Estimator:
    shape: Shape
    scorers: list[str]

    def size(self, factor: float) -> tuple[int, int]:
        """The nodes and pairs of `factor` times the events that were read."""
        shape = self.shape
        nodes = round(shape.nodes * factor**shape.node_growth)
        return nodes, min(round(shape.pairs * factor**shape.pair_growth), nodes * (nodes - 1) // 2)

    def bytes(self, factor: float, waiting: float) -> int:
        nodes, pairs = self.size(factor)
        node = _NODE + self.shape.mean_id_bytes + sum(_SCORER[name] for name in self.scorers)
        return round(_PROCESS + pairs * _PAIR + nodes * node + waiting * _WAITING_EVENT)
