"""The strongest alternative that we know: one sparse product, pruned to the top n as it goes.

With A the adjacency matrix and W the running totals, the event scores of unlinked pairs are

    alpha * [W A I] @ [A; W; -BIG (A + I)]

where the last block pushes linked pairs and the diagonal below the threshold. It uses the default
rewards, `top_k=10` and `exclude=ever`. This module imports nothing of the engine.
"""

import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sparse_dot_topn import sp_matmul_topn

TOP_K, ALPHA, THREADS = 10, 0.05, 2
INNOVATIVE, CONSERVATIVE, REGRESSIVE = 1.0, 0.25, -0.5
_BIG = 1e9
# Single precision is a little faster, so the peer gets it.
_FLOAT = np.float32

Integers = NDArray[np.int64]


class Prediction(msgspec.Struct, gc=False):
    node: str
    score: float
    known: bool = False


class NodeList(msgspec.Struct, gc=False):
    node: str
    scorer: str
    frame: int
    as_of: str
    predictions: list[Prediction]


class SparsePeer:
    """Nodes are numbered from 0 by the caller, and frames from 1."""

    def __init__(self, nodes: int) -> None:
        self.nodes = nodes
        self.totals = sparse.csr_matrix((nodes, nodes), dtype=_FLOAT)
        self.links = self.totals.copy()
        self._active = np.empty(0, np.int64)
        self._frame = 0

    def update(self, src: Integers, dst: Integers, frames: Integers, through: int) -> Integers:
        """Apply the frames up to `through`. Returns the nodes within one step of a change."""
        keep = src != dst
        pairs = np.minimum(src, dst)[keep] * self.nodes + np.maximum(src, dst)[keep]
        span = through + 2
        met = np.concatenate([self._active * span + self._frame, pairs * span + frames[keep]])
        met.sort()
        met = met[np.diff(met, prepend=-1) != 0]
        pairs, frames = np.divmod(met, span)

        follows = np.diff(met, prepend=-2) == 1
        stops = ~np.append(follows[1:], False)[: len(met)] & (frames < through)
        rewards = np.where(follows, CONSERVATIVE, INNOVATIVE) * np.log(frames + 1)
        rewards = rewards * (frames > self._frame) + stops * REGRESSIVE * np.log(frames + 2)
        self._active, self._frame = pairs[frames == through], through

        low, high = np.divmod(pairs, self.nodes)
        delta = sparse.csr_matrix((rewards.astype(_FLOAT), (low, high)), self.totals.shape)
        touched = sparse.csr_matrix(
            (np.ones_like(delta.data), delta.indices, delta.indptr), delta.shape
        )
        self.totals += delta + delta.T
        self.links = self.links.maximum(touched + touched.T)

        identity = sparse.identity(self.nodes, _FLOAT, "csr")
        self.left = sparse.hstack([self.totals, self.links, identity], "csr")
        self.right = sparse.vstack(
            [self.links, self.totals, -_BIG * (self.links + identity)], "csr"
        )
        ends = np.zeros(self.nodes, _FLOAT)
        ends[low] = ends[high] = 1
        return np.flatnonzero(ends + self.links @ ends)

    def top(self, rows: Integers | None = None) -> sparse.csr_matrix:
        """The lists of some rows, or of all, best first. Scores are still to be times `ALPHA`."""
        left = self.left if rows is None else self.left[rows]
        return sp_matmul_topn(
            left, self.right, TOP_K, threshold=-_BIG / 2, sort=True, n_threads=THREADS
        )
