"""Kills the service and restarts the broker under a feed with controls, then audits the output.

The seed fixes the plan. Where exactly each kill lands is up to the machine.
"""

import argparse
import json
import random
import shutil
import signal
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path

import numpy as np

from stream_lp.controls import Control
from stream_lp.events.window import Window
from stream_lp.graph.ids import from_buffers
from stream_lp.kafka import connect
from stream_lp.kafka.settings import KafkaSettings
from stream_lp.service.topics import FOR_EVER
from stream_lp.settings import ModelSettings
from stream_lp.state import archive
from tests.broker import Broker
from tests.datasets import dataset
from tests.endurance.audit import Audit
from tests.endurance.process import ServiceProcess
from tests.kafka.waiting import read_all
from tests.service.rig import EVERY_SCORER, encode_controls

SETTINGS = ModelSettings(window="4h", horizon=180, scorers=EVERY_SCORER)
CLIENTS = ["kafka-python", "confluent"]
MOMENTS = ["publish", "snapshot", "any", "publish", "start"]
PARTITIONS = 3
FRAMES_PER_LIFE = 11
BAD_RECORDS = [b'{"src":', b"\xff\xfe", b'{"src":"1","ts":1}']


class Feed:
    """Collegemsg, bad records and controls. Each frame is whole before the next: none is late."""

    def __init__(self, cluster, prefix, generator, frame_count):
        src, dst, seconds = np.loadtxt(dataset("collegemsg"), np.int64, delimiter=",", skiprows=1).T
        window = Window(SETTINGS.window)
        indexes = window.index(seconds * 1000)
        frames = indexes - indexes[0] + 1
        self.last_frame = frames[frames <= frame_count][-1]
        self.columns = [c[frames <= frame_count] for c in (src, dst, seconds * 1000, frames)]
        self._closing_ms = window.end(int(indexes[0] + self.last_frame)) - 1
        self._writer, self._prefix, self._generator = cluster.writer(), prefix, generator
        self._sent_frames = 0
        self.sent, self.controls = Counter(), []

    def send_frames(self, count, pause=0.0):
        src, dst, ms, frames = self.columns
        for frame in range(self._sent_frames + 1, self._sent_frames + count + 1):
            rows = np.flatnonzero(frames == frame)
            values = [_record(src[row], dst[row], ms[row]) for row in rows]
            loops = int(np.sum(src[rows] == dst[rows]))
            self.sent.update(applied=len(rows) - loops, ignored=loops)
            if values and self._generator.random() < 0.3:
                values += [self._generator.choice(BAD_RECORDS), None, _record(1, 1, ms[rows[0]])]
                self.sent.update(rejected=1, ignored=2)
            self._send_controls(dst[frames <= frame][-100:])
            self._send(values)
            time.sleep(pause)
        self._sent_frames += count

    def finish(self):
        """Close the last frame, with an event of the next on each partition."""
        self._send([_record(1, 2, self._closing_ms)] * PARTITIONS)
        self.sent.update(waiting=PARTITIONS)
        self._writer.close()

    def _send_controls(self, lately_active):
        # The first event fixes the frames' numbers, and its nodes also close the last frame.
        generator, nodes = self._generator, sorted(set(lately_active.tolist()) - {1, 2})
        if len(nodes) < 2 or generator.random() < 0.4:
            return
        controls = [
            Control(action, *generator.sample(nodes, 2))
            for action in ("block", "dismiss", "dismiss")
        ]
        action, *ends = generator.choice(self.controls + controls)
        if action in ("block", "dismiss"):
            controls.append(Control(f"un{action}", *ends))
        if generator.random() < 0.15:
            controls.append(Control("delete", generator.choice(nodes)))
        self.controls += controls
        self._writer.send(f"{self._prefix}.control", encode_controls(controls), partition=0)

    def _send(self, values):
        for turn in range(PARTITIONS):
            partition = (self.sent["read"] + turn) % PARTITIONS
            self._writer.send(
                f"{self._prefix}.input", values[turn::PARTITIONS], partition=partition
            )
        self._writer.flush()
        self.sent.update(read=len(values))


class Chaos:
    def __init__(self, broker, cluster, service, feed, prefix, generator):
        self._broker, self._cluster, self._service, self._feed = broker, cluster, service, feed
        self._prefix, self._generator = prefix, generator
        self._left_open = None
        self.done = Counter()

    def live_and_die(self, client, moment, restart_broker):
        generator, service = self._generator, self._service
        often = moment == "snapshot" or generator.random() < 0.5
        pause, delay = generator.uniform(0.02, 0.12), generator.random()
        service.start(kafka_client=client, snapshot_interval="20ms" if often else "1h")
        if moment == "start" and not restart_broker:
            self._feed.send_frames(FRAMES_PER_LIFE)
            time.sleep(2 * delay)
            self._kill(client)
            return
        service.wait_for(ready=1)
        with ThreadPoolExecutor(1) as thread:
            if restart_broker:
                feeding = thread.submit(self._feed.send_frames, FRAMES_PER_LIFE // 2, pause)
                time.sleep(delay * pause * (FRAMES_PER_LIFE // 2))
                self._restart_broker(client)
                feeding.result()
                service.wait_for(ready=1, records_read_total=self._feed.sent["read"])
            count = FRAMES_PER_LIFE - restart_broker * (FRAMES_PER_LIFE // 2)
            feeding = thread.submit(self._feed.send_frames, count, pause)
            time.sleep(delay * pause * count / (1 if moment == "any" else 2))
            _require_balance(service.metrics())
            sign = {"publish": self._is_publishing, "snapshot": self._is_saving}.get(moment)
            while sign and not feeding.done() and not self._freeze_at(sign):
                pass
            self._kill(client)
            feeding.result()

    def harm_state(self):
        """Now and then, lose the state folder or damage its newest snapshot."""
        newest, chance = self._service.state_dir / "snapshot.zip", self._generator.random()
        if newest.exists() and chance < 0.04:
            shutil.rmtree(self._service.state_dir)
            self.done["state folders lost"] += 1
        elif newest.exists() and chance < 0.1:
            newest.write_bytes(newest.read_bytes()[:-100])
            self.done["snapshots damaged"] += 1

    def _restart_broker(self, client):
        self._generator.choice([self._broker.kill, self._broker.stop])()
        self._broker.start()
        self.done.update(["broker restarts", f"broker restarts under {client}"])

    def _freeze_at(self, sign):
        """Stop the service if the sign shows, and let it go on if the moment has passed."""
        if not sign():
            return False
        self._service.process.send_signal(signal.SIGSTOP)
        time.sleep(0.03)
        if sign():
            return True
        self._service.process.send_signal(signal.SIGCONT)
        return False

    def _kill(self, client):
        self._service.kill()
        self.done.update(["kills", f"kills under {client}"])
        time.sleep(0.05)  # For the markers of a transaction that did commit.
        self.done["kills in mid-publish"] += self._is_publishing()
        self._left_open = self._open_transaction()
        self.done["kills in mid-snapshot"] += self._is_saving()

    def _is_saving(self):
        """Whether this life has a snapshot half written."""
        try:
            written = (self._service.state_dir / "snapshot.partial").stat().st_mtime
        except FileNotFoundError:
            return False
        return written >= self._service.started_at

    def _is_publishing(self):
        return self._open_transaction() not in (None, self._left_open)

    def _open_transaction(self):
        """The offset at which the lists of an open transaction begin."""
        topics = self._cluster.describe([f"{self._prefix}.event"]).values()
        partitions = [partition for topic in topics for partition in topic.partitions]
        ends = self._cluster.end_offsets(partitions, committed=False)
        readable = self._cluster.end_offsets(partitions)
        return next((readable[p] for p in partitions if readable[p] < ends[p]), None)


def run(broker, folder, prefix, *, seed, kills, restarts):
    """Raises if a guarantee is broken, and otherwise returns what was done and checked."""
    generator = random.Random(seed)
    with ExitStack() as stack:
        address, topic = broker.address, f"{prefix}.input"
        settings = KafkaSettings(bootstrap_servers=address)
        cluster, feed_cluster = (stack.enter_context(connect(settings, 30)) for _ in range(2))
        cluster.create_topic(topic, PARTITIONS, {"retention.ms": "-1"})
        cluster.create_topic(f"{prefix}.control", 1, FOR_EVER)
        feed = Feed(feed_cluster, prefix, random.Random(seed), kills * FRAMES_PER_LIFE)
        flags = {"window": SETTINGS.window, "horizon": SETTINGS.horizon, "idle_timeout": "500ms"}
        flags["scorer"] = ",".join(SETTINGS.scorers)
        service = stack.enter_context(
            ServiceProcess(folder, bootstrap_servers=address, input=topic, output=prefix, **flags)
        )

        chaos = Chaos(broker, cluster, service, feed, prefix, generator)
        # Even and odd lives take turns at a restart, as the clients do at the lives.
        restart_at = {generator.randrange(n % 2, kills, 2) for n in range(restarts)}
        while len(restart_at) < restarts:
            restart_at.add(generator.randrange(kills))
        for life, client, moment in zip(range(kills), cycle(CLIENTS), cycle(MOMENTS)):
            chaos.live_and_die(client, moment, life in restart_at)
            chaos.harm_state()

        feed.finish()
        service.start(kafka_client=generator.choice(CLIENTS))
        last = {"frame": feed.last_frame, "records_read_total": feed.sent["read"]}
        metrics = service.wait_for(ready=1, controls_applied_total=len(feed.controls), **last)
        service.stop()
        _require_each_rejected_once(cluster, prefix, feed.sent["rejected"])
        audit = Audit(SETTINGS, *feed.columns, feed.controls)
        audit.check(cluster, prefix, feed.last_frame)
        of_deleted = feed.sent["applied"] - audit.events
        feed.sent.update(applied=-of_deleted, ignored=of_deleted)
        assert _accounts(metrics) == feed.sent, f"{_accounts(metrics)}, but sent {feed.sent}"
        deleted = {str(node) for action, node, _ in feed.controls if action == "delete"}
        _require_forgotten(service.state_dir, deleted)

    checked = {"frame records checked": audit.frame_records, "lists checked": audit.lists}
    fed = {
        "records fed": feed.sent["read"],
        "controls": len(feed.controls),
        "deleted": len(deleted),
    }
    return dict(sorted(chaos.done.items())) | fed | checked


def _record(src, dst, ms):
    return b'{"src":"%d","dst":"%d","ts":%d}' % (src, dst, ms)


def _accounts(metrics):
    totals = ("read", "applied", "rejected", "ignored", "late")
    counts = {name: metrics[f"records_{name}_total"] for name in totals}
    return Counter(counts, waiting=metrics["records_waiting"])


def _require_balance(metrics):
    counts = _accounts(metrics)
    parts = sum(counts[name] for name in ("applied", "waiting", "rejected", "ignored"))
    assert counts["read"] == parts, f"the metrics do not add up: {counts}"


def _require_each_rejected_once(cluster, prefix, count):
    (partition,) = cluster.topic(f"{prefix}.rejected").partitions
    rejections = [json.loads(row[2]) for row in read_all(cluster, partition)]
    places = {(rejection["partition"], rejection["offset"]) for rejection in rejections}
    assert len(rejections) == len(places) == count, (len(rejections), len(places), count)


def _require_forgotten(state_dir, deleted):
    for path in state_dir.glob("snapshot*"):
        with path.open("rb") as file:
            _, arrays = archive.read(file)
        ids = from_buffers(arrays["id_text"], arrays["id_offsets"]).to_pylist()
        assert ids
        assert deleted.isdisjoint(ids), f"{path} holds {deleted.intersection(ids)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kills", type=int, default=105)
    parser.add_argument("--restarts", type=int, default=6)
    options = parser.parse_args()

    folder = Path(tempfile.mkdtemp(prefix="stream-lp-chaos-"))
    print(f"Logs and state are in {folder} until the run has passed.", flush=True)
    with Broker(folder / "broker") as broker:
        report = run(broker, folder, "chaos", **vars(options))
    for name, count in report.items():
        print(f"{count:>10,} {name}")
    for moment in ("publish", "snapshot"):
        assert report[f"kills in mid-{moment}"] >= options.kills // 10, f"too few in mid-{moment}"
    shutil.rmtree(folder)
    print("Passed.")


if __name__ == "__main__":
    main()
