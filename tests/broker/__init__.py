"""A real Apache Kafka broker on loopback, for tests and benchmarks. It needs Java and Maven."""

from tests.broker.process import Broker, missing_tools

__all__ = ["Broker", "missing_tools"]
