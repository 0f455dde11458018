"""Events as columns: the one form in which they travel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_lp.events import arrow


@dataclass(frozen=True, slots=True)
class EventBatch:
    """Checked events. Ids are non-empty `large_string`s; times are epoch milliseconds."""

    src: pa.LargeStringArray
    dst: pa.LargeStringArray
    ts: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.ts)

    def __getitem__(self, rows: slice | NDArray[np.bool_] | NDArray[np.int64]) -> Self:
        """The events in a slice, under a mask or at some positions."""
        if isinstance(rows, slice):
            return type(self)(self.src[rows], self.dst[rows], self.ts[rows])
        positions = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows
        taken = arrow.from_numpy(positions)
        return type(self)(self.src.take(taken), self.dst.take(taken), self.ts[positions])

    @classmethod
    def concat(cls, batches: Sequence["EventBatch"]) -> Self:
        """All the batches' events, in order."""
        return cls(
            arrow.concat_ids([batch.src for batch in batches]),
            arrow.concat_ids([batch.dst for batch in batches]),
            np.concatenate([np.empty(0, np.int64), *(batch.ts for batch in batches)]),
        )
