from contextlib import ExitStack

import pytest

from stream_lp.kafka.memory import MemoryCluster
from tests.service.rig import Rig


@pytest.fixture
def make_rig(cluster, topic_name, tmp_path):
    """Makes a rig on the broker in memory, and on the real one with each client."""
    yield from _rigs(cluster, topic_name, tmp_path)


@pytest.fixture
def memory_rig(topic_name, tmp_path):
    """Makes a rig on the broker in memory alone."""
    yield from _rigs(MemoryCluster(default_partitions=2), topic_name, tmp_path)


def _rigs(cluster, name, folder):
    with ExitStack() as stack:

        def make(partitions=1, **settings):
            rig = Rig(cluster, name, folder / "state", partitions, **settings)
            stack.callback(rig.close)
            return rig

        yield make
