"""Real freshrank processes on loopback, and a client that costs almost nothing."""

import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from benchmarks.workload import ROOT, THREADS

Found = TypeVar("Found")
FRESHRANK = [sys.executable, "-m", "freshrank"]
_PATIENCE = 300  # seconds; a first start compiles
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


class Connection:
    """HTTP/1.1 on one kept-alive socket, so that a client library's cost is not what gets measured."""

    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port), _PATIENCE)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def call(self, method: str, path: str, body: bytes = b"") -> bytes:
        head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        self._socket.sendall(head.encode() + body)
        reply = bytearray()
        while (end := reply.find(b"\r\n\r\n")) < 0:
            reply += self._receive()
        while len(reply) < end + 4 + int(_LENGTH.search(reply, 0, end)[1]):
            reply += self._receive()
        if not reply.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(
                f"{method} {path} answered {reply[9:12].decode()}: {reply[end + 4 :].decode()}"
            )
        return bytes(reply[end + 4 :])

    def post(self, route: str, fields: object) -> dict[str, Any]:
        return msgspec.json.decode(self.call("POST", f"/v1/{route}", msgspec.json.encode(fields)))

    def status(self) -> dict[str, Any]:
        return msgspec.json.decode(self.call("GET", "/v1/status"))

    def close(self) -> None:
        self._socket.close()

    def _receive(self) -> bytes:
        if not (data := self._socket.recv(1 << 16)):
            raise ConnectionError("the server closed the connection")
        return data


def wait_for(what: str, look: Callable[[], Found], pause: float = 0.05) -> Found:
    deadline = time.monotonic() + _PATIENCE
    while not (found := look()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(pause)
    return found


@contextmanager
def running(*command: object) -> Iterator[Callable[[], str]]:
    """Yields a function that gives the process's output so far, or raises it if the process has ended."""
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(list(map(str, command)), cwd=ROOT, stdout=log, stderr=log) as process,
    ):

        def output() -> str:
            text = Path(log.name).read_text()
            if process.poll() is not None:
                raise RuntimeError(f"{' '.join(map(str, command))} ended:\n{text[-4000:]}")
            return text

        try:
            yield output
        finally:
            process.kill()


@contextmanager
def serving(command: str, folder: Path | str, *flags: object) -> Iterator[int]:
    """Runs `freshrank serve` or `worker`, and yields its port once it is ready."""
    place = "--data-dir", folder, "--host", "127.0.0.1", "--port", 0, "--threads", THREADS
    with running(*FRESHRANK, command, *place, *flags) as output:
        port = int(wait_for(command, lambda: re.search(r"Serving on \S+:(\d+)\s", output()))[1])
        wait_for(f"{command} to be ready", lambda: output() and _is_ready(port))
        yield port


def _is_ready(port: int) -> bool:
    connection = Connection(port)
    try:
        return bool(connection.call("GET", "/ready"))
    except RuntimeError:
        return False
    finally:
        connection.close()
