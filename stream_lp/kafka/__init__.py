"""Kafka behind one narrow interface, with an adapter for each client and one in memory."""

from importlib.util import find_spec

from stream_lp.errors import SettingsError
from stream_lp.kafka.interface import Cluster
from stream_lp.kafka.settings import KafkaSettings


def connect(settings: KafkaSettings, timeout: float = 10.0) -> Cluster:
    """Reach a cluster with the chosen client, or say within seconds why not.

    `timeout` bounds each later request; a flush or a commit may take twice as long.
    """
    if settings.kafka_client == "kafka-python":
        from stream_lp.kafka.adapters.kafka_python import KafkaPythonCluster

        return KafkaPythonCluster(settings, timeout)
    if not find_spec("confluent_kafka"):
        raise SettingsError(
            "kafka_client is 'confluent', but confluent-kafka is not installed; "
            "install it with: pip install confluent-kafka"
        )
    from stream_lp.kafka.adapters.confluent import ConfluentCluster

    return ConfluentCluster(settings, timeout)
