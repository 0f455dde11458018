"""How kernels are compiled.

Kernels work on arrays that their callers allocate. That lets them drop numba's reference
counting, which would cost more than the work in an inner loop, and run without the GIL.
"""

import hashlib
import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache, NullCache

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

#: Casts for kernels. An unsigned index spares a check for a negative one, but numba makes a float
#: of a sum of the two kinds.
unsigned = cast(Callable[[Any], int], np.uint64)
signed = cast(Callable[[Any], int], np.int64)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, on first use, and cache it on disk."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    try:
        dispatcher._cache = _KernelCache(function)
    except RuntimeError:
        dispatcher._cache = _NoWritableFolder()
    return cast(Function, dispatcher)


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call, into its callers."""
    options = {**_OPTIONS, "no_cpython_wrapper": True, "forceinline": True}
    return cast(Function, numba.njit(**options)(function))


def slicer(function: Function) -> Function:
    """Like `subroutine`, for one that returns a slice, which takes inlining at the source."""
    return cast(Function, numba.njit(inline="always")(function))


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """A cache that any kernel's source outdates.

    Numba's own looks at the kernel's file alone, and would keep an old subroutine from another.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # The version is compared before the index is unpickled, which an old one may not survive.
        self._cache_file._version = numba.__version__, _kernel_sources_digest()

    def load_overload(self, signature: Any, context: Any) -> Any:
        # The base class first imports all that compiling would need, which takes 0.1 s.
        compiled = self._load_overload(signature, context)
        if compiled is None:
            _announce_compiling("This happens once.")
        return compiled


class _NoWritableFolder(NullCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> None:
        _announce_compiling("To keep them, set NUMBA_CACHE_DIR to a folder that can be written.")


@cache
def _kernel_sources_digest() -> str:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return hashlib.sha256(
        b"".join(text for text in sources if b"numba" in text or b"stream_lp.jit" in text)
    ).hexdigest()


@cache
def _announce_compiling(outlook: str) -> None:
    # A warning, so that it shows even where logging is not set up.
    log = logging.getLogger("stream_lp")
    log.warning("Compiling kernels for this machine, in about ten seconds. %s", outlook)
