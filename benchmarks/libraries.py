"""All lists from nothing with two familiar libraries, for scale."""

import networkit
import numpy as np
from scipy import sparse

from benchmarks import peer
from benchmarks.closing import NumberedPeer, ours
from benchmarks.harness import Table, in_own_process, seconds
from benchmarks.workloads import Workload, steps


def _scipy_lists(rival: NumberedPeer) -> list[np.ndarray]:
    scores = rival.left @ rival.right
    rows = zip(
        np.split(scores.data, scores.indptr[1:-1]),
        np.split(scores.indices, scores.indptr[1:-1]),
        strict=True,
    )
    return [
        nodes[np.argpartition(row, -peer.TOP_K)[-peer.TOP_K :]] if len(row) > peer.TOP_K else nodes
        for row, nodes in rows
    ]


def _networkit_scores(graph: networkit.Graph) -> object:
    # It has no weighted score, so it gets the cheaper count of common neighbours, and no ranking.
    candidates = networkit.linkprediction.MissingLinksFinder(graph).findAtDistance(2)
    return networkit.linkprediction.CommonNeighborsIndex(graph).runOn(candidates)


def _measure(workload: Workload) -> dict[str, float]:
    history, _ = steps(workload)
    rival = NumberedPeer(workload.window, [history])
    rival.apply(history)
    pairs = sparse.triu(rival.links, format="coo")
    graph = networkit.Graph(rival.nodes)
    graph.addEdges((pairs.row.astype(np.uint64), pairs.col.astype(np.uint64)))
    return {
        "stream_lp": ours(workload, 3, {})[0].from_graph,
        "sparse_dot_topn": seconds(rival.top),
        "scipy": seconds(_scipy_lists, rival),
        "NetworKit": seconds(_networkit_scores, graph),
    }


def for_scale(workload: Workload) -> None:
    table = Table(f"All lists from the graph of {workload.data}", "Library", "ms", "multiple")
    times, _ = in_own_process(_measure, workload)
    for library, time in times.items():
        table.add(library, time * 1e3, time / times["stream_lp"])
