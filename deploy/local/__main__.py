"""`make stack`."""

import shutil
import signal
import socket
import sys
import time

from deploy.local.recipes import ROOT
from deploy.local.stack import PORTS, TOOLS, Stack

ADDRESSES = """\
Kafka       127.0.0.1:9092
The page    http://127.0.0.1:8750, with the token in /var/lib/stream-lp/token
Prometheus  http://127.0.0.1:9090
Ctrl-C stops it all."""
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def main():
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        sys.exit(f"not on PATH: {', '.join(missing)}. Install Java 17, Maven and Prometheus.")
    for port in PORTS:
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            sys.exit(f"port {port} is in use; is this already running, or `docker compose up`?")
    for number in STOP_SIGNALS:
        signal.signal(number, stop)

    stack = Stack(ROOT / ".stack")
    print(f"Starting, with data and logs in {stack.folder}", flush=True)
    try:
        with stack.up() as daemons:
            print(stack.moved(ADDRESSES), flush=True)
            while True:
                time.sleep(1)
                for daemon in daemons:
                    daemon.require_alive()
    except ChildProcessError as error:
        sys.exit(str(error))


def stop(*_):
    # A terminal and make may each send one, and the second must not cut the stopping short.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    sys.exit()


main()
