"""One scorer's exact top-k lists for all nodes.

A node costs 52 bytes and 16 for each place in its list. After `refresh`, every list is what a
computation from nothing would give, to the bit. What lies below the top k does depend on the
history, and is never shown.
"""

import numpy as np
from numpy.typing import NDArray

from stream_lp.arrays import Hashes, Nodes, Records
from stream_lp.graph.changes import NO_CHANGES, Changes
from stream_lp.graph.graph import Graph
from stream_lp.scoring import refresh
from stream_lp.scoring.board import NEXT_ROW, QUEUE_LENGTH, Board
from stream_lp.scoring.formulas import FORMULAS
from stream_lp.scoring.rows import Tools, score_rows
from stream_lp.scoring.topk import TopLists
from stream_lp.scoring.wedges import View
from stream_lp.settings import ModelSettings
from stream_lp.threads import run_together, threads_for

# The work, in wedges, that makes up for waking another thread.
_WEDGES_PER_THREAD = 50_000
# How many rows must share their hubs to pay for a table.
_ROWS_PER_TABLE = 8
# Where this share of the nodes is touched, offers would cost more than the rows they save.
_WIDESPREAD = 0.8


def list_room(top_k: int) -> int:
    """Places in a list. The spare ones save a row whenever an entry drops out."""
    return top_k + 4 + top_k // 8


class Workbench:
    """Each thread's working memory, which all scorers share."""

    def __init__(self, threads: int, top_k: int) -> None:
        self.threads = threads
        self._room = list_room(top_k)
        self._tools: dict[int, Tools] = {}

    def tools(self, thread: int, nodes: int) -> Tools:
        if thread not in self._tools or len(self._tools[thread].row.order) < nodes:
            self._tools[thread] = Tools.empty(nodes, self._room)
        return self._tools[thread]


class Ranking:
    """Keeps one scorer's lists in step with a graph."""

    def __init__(self, name: str, settings: ModelSettings, graph: Graph, bench: Workbench) -> None:
        self.name = name
        self._settings, self._graph, self._bench = settings, graph, bench
        self._formula_of = FORMULAS[name]
        self.formula = self._formula_of(graph, settings)
        lists = TopLists.empty(0, list_room(settings.top_k))
        self.board = Board.of(lists, np.zeros(0, np.uint64), settings.top_k)

    @property
    def sizes(self) -> NDArray[np.int32]:
        """Each list's length, spare places included. Nodes beyond the last have no list yet."""
        sizes: NDArray[np.int32] = self.board.lists.heads["size"]
        return sizes

    def listed(self, node: int) -> Records:
        """A node's top k entries."""
        return self.board.lists.entries[node, : min(self.sizes[node], self.board.k)]

    def refresh(self, ranks: Hashes, changes: Changes | None) -> Nodes:
        """Follow a closing, or start afresh if `changes` is None. Returns the changed lists."""
        graph, nodes = self._graph, self._graph.adjacency.nodes
        limits = graph.node_limit, graph.degree_limit
        view = View(nodes, graph.adjacency.slots, ranks, *limits, self._excluded_from())
        before, self.formula = self.formula, self._formula_of(graph, self._settings)
        board = self.board = self.board.with_room_for(len(nodes))

        rise = self.formula.origin - before.origin
        widespread = changes is not None and len(changes.visits) > _WIDESPREAD * graph.node_count
        if changes is None or widespread or rise < 0 or self.formula.grains != before.grains:
            rows, changes = self._mark_all_stale(), NO_CHANGES
        else:
            if rise:
                refresh.raise_origin(view, board, rise)
            rows = self._mark_stale(view, changes)

        changed = np.empty(len(nodes) + 1, np.uint32)
        count = 0
        # A list that runs short gets its row. If it skipped hubs and is still short, a plain one.
        for may_skip_hubs in (True, True, False):
            self._score(view, rows, changes, may_skip_hubs)
            count = refresh.settle(board, changed, count)
            rows, changes = board.queue[: board.counters[QUEUE_LENGTH]], NO_CHANGES
            if not len(rows):
                break
        return changed[:count].copy()

    def _excluded_from(self) -> int:
        frame = self._graph.frame
        return {"ever": 0, "last-frame": frame, "none": frame + 1}[self._settings.exclude]

    def _mark_all_stale(self) -> Nodes:
        board, degrees = self.board, self._graph.adjacency.nodes["degree"]
        rows = np.flatnonzero(degrees | self.sizes[: len(degrees)]).astype(np.uint32)
        board.queue[: len(rows)], board.counters[QUEUE_LENGTH] = rows, len(rows)
        return rows

    def _mark_stale(self, view: View, changes: Changes) -> Nodes:
        stops_matter = self.formula.feels_stops or self._settings.exclude == "last-frame"
        hub_set = self._bench.tools(0, len(view.nodes)).table.wanted
        refresh.mark_stale(view, self.formula, self.board, changes, stops_matter, hub_set)
        rows = np.empty(self.board.counters[QUEUE_LENGTH], np.uint32)
        return rows[: refresh.pick_rows(self.board, rows)]

    def _score(self, view: View, rows: Nodes, changes: Changes, may_skip_hubs: bool) -> None:
        fingerprints = np.empty(len(rows), np.uint64)
        hub_set = self._bench.tools(0, len(view.nodes)).table.wanted
        at_hubs, cost = refresh.fingerprint_rows(view, self.formula, rows, hub_set, fingerprints)
        sharing = 0
        if may_skip_hubs and at_hubs >= _ROWS_PER_TABLE:
            rows, sharing = _shared_hubs_first(rows, fingerprints)

        def score_some(thread: int) -> None:
            tools = self._bench.tools(thread, len(view.nodes))
            score_rows(view, self.formula, self.board, tools, rows, sharing, changes)

        self.board.counters[NEXT_ROW] = 0
        run_together(score_some, threads_for(cost, _WEDGES_PER_THREAD, self._bench.threads))


def _shared_hubs_first(rows: Nodes, fingerprints: Hashes) -> tuple[Nodes, int]:
    """Put the rows that are worth a table first, table by table, and count them."""
    at_hubs = np.flatnonzero(fingerprints)
    at_hubs = at_hubs[np.argsort(fingerprints[at_hubs])]
    sizes = np.unique_counts(fingerprints[at_hubs]).counts
    sharing = at_hubs[np.repeat(sizes >= _ROWS_PER_TABLE, sizes)]
    return np.concatenate([rows[sharing], np.delete(rows, sharing)]), len(sharing)
