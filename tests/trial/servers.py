"""Starts a server on loopback, waits for it, and stops it again however the trial ends."""

import json
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

# Loopback is never behind the proxy that the environment may name.
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
# A first `cadre up` downloads its servers.
START_SECONDS = 15 * 60
STOP_SECONDS = 60


def treat_signals_as_ctrl_c() -> None:
    """Python would otherwise die of these at once, and leave the servers running."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


def fetch_json(request: urllib.request.Request) -> Any:
    with DIRECT.open(request, timeout=60) as response:
        return json.load(response)


def answers(url: str) -> bool:
    try:
        DIRECT.open(url, timeout=5).close()
    except OSError:
        return False
    return True


def stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(STOP_SECONDS)
    except (subprocess.TimeoutExpired, KeyboardInterrupt):
        process.kill()
        process.wait()


@contextmanager
def serving(command: list[str], environment: dict[str, str], ready_url: str, log: Path) -> Iterator[None]:
    with log.open("wb") as output:
        # In a session of its own it misses Ctrl-C, and is stopped only when nothing needs it any more.
        server = subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not answers(ready_url):
            if server.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"{Path(command[0]).name} did not start:\n{log.read_text(errors='replace')}")
            time.sleep(0.5)
        yield
    finally:
        stop(server)
