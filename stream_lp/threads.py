"""Running one kernel on several cores.

Threads take their work from a shared counter, so the calling thread starts at once and a helper
that wakes late only finds less to do.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numba
from numba.core import cgutils
from numba.extending import intrinsic

# Each thread has its own accumulators for all nodes, and memory, not cores, soon sets the pace.
_MOST_BY_DEFAULT = 8


def default_thread_count() -> int:
    return int(min(numba.config.NUMBA_DEFAULT_NUM_THREADS, _MOST_BY_DEFAULT))


def run_together(task: Callable[[int], object], threads: int) -> None:
    """Call `task(0)` here and `task(1)` and so on elsewhere, if they start before it ends."""
    helpers = [_pool().submit(task, thread) for thread in range(1, threads)]
    try:
        task(0)
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="stream-lp-kernel")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def _atomic(operation: str) -> Any:
    """An intrinsic `(array, index, value)` that updates an element and returns its old value."""

    def typed(_: Any, array: Any, index: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            elements = context.make_array(array)(context, builder, arguments[0])
            element = cgutils.get_item_pointer(context, builder, array, elements, [arguments[1]])
            return builder.atomic_rmw(operation, element, arguments[2], "acq_rel")

        return array.dtype(array, numba.intp, array.dtype), generate

    return intrinsic(typed)


fetch_add = _atomic("add")
exchange = _atomic("xchg")
