"""The adapter for confluent-kafka, which wraps librdkafka."""

from stream_lp.kafka.adapters.confluent.cluster import ConfluentCluster

__all__ = ["ConfluentCluster"]
