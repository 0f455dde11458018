import os

import pytest

from tests.avro.registry import LocalRegistry


@pytest.fixture
def local():
    with LocalRegistry() as server:
        yield server


@pytest.fixture
def registry(local):
    """The URL of a registry that works."""
    return os.environ.get("TEST_SCHEMA_REGISTRY", local.url)
