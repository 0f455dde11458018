"""Feeds ever-new nodes to a service with a horizon, and fails unless its costs level off.

One service runs for each client. The second quarter of the run is compared with the last.
"""

import argparse
import shutil
import tempfile
import time
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import numpy as np
import psutil

from stream_lp.kafka import connect
from stream_lp.kafka.settings import KafkaSettings
from tests.broker import Broker
from tests.endurance.process import ServiceProcess

CLIENTS = ["kafka-python", "confluent"]
SETTINGS = {"window": "1m", "horizon": 50, "snapshot_interval": "5s"}
START_MS, FRAME_MS = 1_704_067_200_000, 60_000
FRAMES_PER_SECOND, FRAMES_PER_SAMPLE = 4, 20
EVENTS_PER_FRAME, NEW_NODES_PER_FRAME = 150, 50

#: The most that each figure may grow by. Times are noisy, and a leak makes them grow without end.
GROWTH = {"memory, MB": 1.02, "snapshot, kB": 1.1, "closing, ms": 1.5, "CPU a frame, ms": 1.5}


def events_of(frame, generator):
    """Most nodes are active when new, and fade."""
    ages = generator.exponential(6 * NEW_NODES_PER_FRAME, (EVENTS_PER_FRAME, 2)).astype(int)
    times = np.sort(generator.integers(0, FRAME_MS, EVENTS_PER_FRAME)) + START_MS + frame * FRAME_MS
    return [
        b'{"src":"user-%d","dst":"user-%d","ts":%d}' % (src, dst, ms)
        for (src, dst), ms in zip(frame * NEW_NODES_PER_FRAME - ages, times, strict=True)
    ]


def sample(service):
    service.require_alive()
    process = psutil.Process(service.process.pid)
    return service.metrics() | {
        "rss": process.memory_info().rss,
        "cpu": sum(process.cpu_times()[:2]),
    }


def levels(samples):
    """Each figure's level in each quarter of the run."""

    def per(amount, count):
        steps = [(b[amount] - a[amount], b[count] - a[count]) for a, b in pairwise(samples)]
        return [1000 * grown / counted for grown, counted in steps if counted]

    series = {
        "memory, MB": [each["rss"] / 1e6 for each in samples],
        "snapshot, kB": [each["snapshot_bytes"] / 1e3 for each in samples],
        "closing, ms": per("frame_close_seconds_sum", "frame_close_seconds_count"),
        "CPU a frame, ms": per("cpu", "frame"),
    }
    return {name: list(map(np.median, np.array_split(row, 4))) for name, row in series.items()}


def run(broker, folder, minutes):
    generator = np.random.default_rng(0)
    frames = int(minutes * 60 * FRAMES_PER_SECOND)
    samples = {client: [] for client in CLIENTS}
    with ExitStack() as stack:
        cluster = stack.enter_context(connect(KafkaSettings(bootstrap_servers=broker.address), 30))
        writer = stack.enter_context(cluster.writer())
        cluster.create_topic("interactions", 3)
        services = {}
        for client in CLIENTS:
            service = ServiceProcess(folder / client, bootstrap_servers=broker.address, **SETTINGS)
            services[client] = stack.enter_context(service)
            service.start(kafka_client=client, output=client)
            service.wait_for(ready=1)

        began = time.monotonic()
        for frame in range(frames):
            time.sleep(max(began + frame / FRAMES_PER_SECOND - time.monotonic(), 0))
            events = events_of(frame, generator)
            for partition in range(3):
                writer.send("interactions", events[partition::3], partition=partition)
            writer.flush()
            if frame % FRAMES_PER_SAMPLE == 0:
                for client, service in services.items():
                    samples[client].append(sample(service))
        for service in services.values():
            service.wait_for(frame=frames - 1, records_read_total=frames * EVENTS_PER_FRAME)
            service.stop()
    print(f"{frames:,} frames, about {frames * NEW_NODES_PER_FRAME:,} nodes in all")
    return {client: levels(samples[client]) for client in CLIENTS}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    folder = Path(tempfile.mkdtemp(prefix="stream-lp-soak-"))
    minutes = parser.parse_args().minutes
    print(f"Logs and state are in {folder} until the run has passed.", flush=True)
    with Broker(folder / "broker") as broker:
        report = run(broker, folder, minutes)

    growing = []
    for client, figures in report.items():
        print(f"{client}, median of each quarter")
        for name, quarters in figures.items():
            print(f"  {name:16}", *(f"{level:9.2f}" for level in quarters))
            if not quarters[3] <= quarters[1] * GROWTH[name]:
                growing.append(f"{name} with {client}")
    assert not growing, f"still growing: {'; '.join(growing)}"
    shutil.rmtree(folder)
    print("Passed.")


if __name__ == "__main__":
    main()
