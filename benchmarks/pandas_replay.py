"""`replay` as a user of pandas would write it: `python -m benchmarks.pandas_replay FILE OUT`.

Frames are days. Like the peer, it imports nothing of the engine.
"""

import sys
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from benchmarks.peer import ALPHA, NodeList, Prediction, SparsePeer

_DAY = 86_400


def main(file: str, out: str) -> None:
    events = pd.read_csv(file, engine="pyarrow")
    numbers, ids = pd.factorize(np.concatenate([events["src"], events["dst"]]))
    days = events["ts"].to_numpy() // _DAY
    frames = days - days.min() + 1
    last = int(frames.max())
    peer = SparsePeer(len(ids))
    peer.update(*np.split(numbers, 2), frames, last)
    top = peer.top()

    as_of = f"{np.datetime64(int(days.max()) + 1, 'D')}T00:00:00Z"
    names = np.array(list(map(str, ids.tolist())), object)
    entries = list(map(Prediction, names[top.indices].tolist(), (top.data * ALPHA).tolist()))
    bounds = top.indptr.tolist()
    lists = [
        NodeList(name, "event", last, as_of, entries[start:end])
        for name, start, end in zip(names.tolist(), bounds, bounds[1:], strict=False)
        if end > start
    ]
    Path(out).write_bytes(msgspec.json.Encoder().encode_lines(lists))


if __name__ == "__main__":
    main(*sys.argv[1:])
