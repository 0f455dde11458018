"""Where tests and benchmarks find the real data, which is not part of the repository."""

import os
from pathlib import Path

import pytest

DATA = Path(os.environ.get("STREAM_LP_DATA", Path(__file__).parents[2] / "shared" / "data"))


def dataset(name):
    """The path of `collegemsg`, `as-published/CollegeMsg.txt` or the like; skips if missing."""
    path = DATA / (name if "/" in name else f"{name}.csv.gz")
    if not path.exists():
        pytest.skip(f"no real data at {path}; set STREAM_LP_DATA to the folder that holds it")
    return path
