"""The adapter for kafka-python 3.0.

It reaches into that library's private parts, to mend its defects and to send whole batches, which
is why the dependency is held to one minor version. The wire format stays the library's business.
"""

from stream_lp.kafka.adapters.kafka_python.cluster import KafkaPythonCluster

__all__ = ["KafkaPythonCluster"]
