"""Reading the predictor between frames, on a thread that may wait for it."""

import asyncio
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, TypeVar

from starlette.exceptions import HTTPException

from stream_lp.errors import InputError, SettingsError
from stream_lp.service.lookout import Lookout, UnavailableError

if TYPE_CHECKING:
    from stream_lp.predictor import LinkPredictor

Answer = TypeVar("Answer")

PATIENCE_SECONDS = 2.0

# A look-up takes the GIL a dozen times, and a busy loop keeps it for the switch interval each time,
# which is 5 ms by default. A short one costs the loop a little, so it holds only while in demand.
_SWITCH_SECONDS = 0.0001
_DEMAND_SECONDS = 10.0
_USUAL_SWITCH_SECONDS = sys.getswitchinterval()


class Reader:
    def __init__(self, lookout: Lookout) -> None:
        self._lookout = lookout
        self._thread = ThreadPoolExecutor(1, "look-ups")
        self._calming: asyncio.TimerHandle | None = None

    async def read(self, function: Callable[["LinkPredictor", Any], Answer], query: Any) -> Answer:
        loop, deadline = asyncio.get_running_loop(), time.monotonic() + PATIENCE_SECONDS

        def between_frames() -> Answer:
            with self._lookout.reading(max(deadline - time.monotonic(), 0)) as predictor:
                return function(predictor, query)

        self._hurry(loop)
        try:
            return await loop.run_in_executor(self._thread, between_frames)
        except (InputError, SettingsError) as error:
            raise HTTPException(HTTPStatus.BAD_REQUEST, str(error)) from None
        except UnavailableError as error:
            soon = {"Retry-After": "1"}
            raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, str(error), soon) from None

    def _hurry(self, loop: asyncio.AbstractEventLoop) -> None:
        sys.setswitchinterval(_SWITCH_SECONDS)
        if self._calming:
            self._calming.cancel()
        self._calming = loop.call_later(
            _DEMAND_SECONDS, sys.setswitchinterval, _USUAL_SWITCH_SECONDS
        )
