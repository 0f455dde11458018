"""Runs each service's own command, settings and health check, with paths and addresses moved."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from deploy.local.recipes import ROOT, services
from tests.broker.daemon import Daemon
from tests.broker.process import java

#: In the order in which they start.
SERVICES = ("kafka", "prometheus", "feed", "stream-lp")
PORTS = (9092, 9093, 19092, 8750, 9090)
TOOLS = ("java", "mvn", "prometheus", "promtool")

#: This environment and these files stand in for the image's.
_CHECKOUT = {
    "/opt/stream-lp": ROOT / ".cache" / "image",  # Empty, as sitecustomize.py is for Linux.
    "/opt/stream-lp/bin": Path(sys.executable).parent,
    "/opt/stream-lp/demo_feed.py": ROOT / "deploy" / "demo_feed.py",
    "/var/cache/stream-lp": ROOT / ".cache" / "kernels",
}
_ADDRESS = re.compile(
    rf"(?:0\.0\.0\.0|127\.0\.0\.1|{'|'.join(SERVICES)})([:/])({'|'.join(map(str, PORTS))})\b"
)


class Stack:
    """Keeps volumes and logs in `folder`. `image` says where the image's own paths are."""

    def __init__(self, folder, ports=PORTS, image=_CHECKOUT):
        self.folder = Path(folder).absolute()
        self._ports = dict(zip(PORTS, ports, strict=True))
        self._services = services()
        self._paths = dict(image)
        self._copies = {}
        for service in map(self._services.get, SERVICES):
            for source, target, *_ in (one.split(":") for one in service.get("volumes", [])):
                if "/" in source:
                    self._copies[target] = ROOT / source
                else:
                    self._paths[target] = self.folder / source
            self._copies |= {one.partition(":")[0]: None for one in service.get("tmpfs", [])}
        self._paths |= {target: self.folder / target.lstrip("/") for target in self._copies}

    def moved(self, text):
        """The text with the containers' addresses and paths as they are here."""
        paths = "|".join(sorted(self._paths, key=len, reverse=True))
        text = _ADDRESS.sub(lambda at: f"127.0.0.1{at[1]}{self._ports[int(at[2])]}", text)
        return re.sub(rf"(?<![\w/])({paths})\b", lambda path: str(self._paths[path[0]]), text)

    def log(self, name):
        return self.folder / f"{name}.log"

    @contextmanager
    def up(self):
        """Gives the services once all are healthy, and then stops them, the last one first."""
        self._mount()
        with ExitStack() as running:
            daemons = [self._daemon(name) for name in SERVICES]
            for daemon in daemons:
                running.enter_context(daemon)
                running.callback(daemon.stop)
            yield daemons

    def _mount(self):
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for target, source in self._copies.items():
            shutil.rmtree(self._paths[target], ignore_errors=True)
            if source:
                shutil.copytree(source, self._paths[target])
                for file in self._paths[target].iterdir():
                    if file.suffix in (".toml", ".yml"):
                        file.write_text(self.moved(file.read_text()))
        for path in self._paths.values():
            if not path.exists():
                path.mkdir(parents=True)

    def _daemon(self, name):
        service = self._services[name]
        own = {key: self.moved(value) for key, value in service.get("environment", {}).items()}
        # A container inherits no settings from the shell that starts it.
        inherited = {k: v for k, v in os.environ.items() if not re.match("STREAM_LP_|KAFKA_", k)}
        options = {"env": inherited | own, "cwd": self.moved(service.get("working_dir", "/"))}
        if name == "kafka":
            command = self._set_up_kafka(options)
        else:
            words = service.get("entrypoint", [name]) + service["command"]
            command = list(map(self.moved, words))
        check = list(map(self.moved, service["healthcheck"]["test"][1:]))

        def healthy():
            return subprocess.run(check, capture_output=True, **options).returncode == 0

        # Its own session keeps a terminal's Ctrl-C from stopping the broker before its clients.
        return Daemon(command, self.log(name), healthy, start_new_session=True, **options)

    def _set_up_kafka(self, options):
        """As in its image, Kafka's own wrapper turns variables into settings and formats a disk."""
        config, defaults = self.folder / "etc" / "kafka", self.folder / "etc" / "kafka-defaults"
        for folder in config, defaults:
            folder.mkdir(exist_ok=True)
        for name in "log4j2.yaml", "tools-log4j2.yaml":
            (defaults / name).touch()
        sources = "--default-configs-dir", defaults, "--mounted-configs-dir", defaults
        wrapper = "kafka.docker.KafkaDockerWrapper", "setup", *sources, "--final-configs-dir"
        done = subprocess.run(java(*wrapper, config), capture_output=True, text=True, **options)
        if done.returncode and "already formatted" not in done.stdout + done.stderr:
            raise ChildProcessError(f"kafka could not be set up:\n{done.stdout}{done.stderr}")
        return java("kafka.Kafka", config / "server.properties")
