from contextlib import ExitStack

import pytest

from stream_lp.kafka.memory import MemoryCluster
from tests.service.rig import Rig
from tests.web.site import Site


@pytest.fixture
def make_site(tmp_path):
    """Makes a service on the broker in memory, not yet started, and serves it on a free port."""
    with ExitStack() as stack:

        def make(http="127.0.0.1:0", token=None, **settings):
            rig = Rig(MemoryCluster(), "in", tmp_path / "state", lateness="0s", **settings)
            stack.callback(rig.close)
            return Site(rig, stack, http, token)

        yield make
