"""Real servers on loopback: the `freshrank` command as a process, or the application in a thread."""

import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
import uvicorn

from freshrank.config import Settings
from freshrank.serving.http.app import create_app
from freshrank.serving.http.server import bind, url_of

PATIENCE = 120


def start(*arguments, **environment):
    return subprocess.Popen(
        [sys.executable, "-m", "freshrank", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
    )


def read_until(process, prefix):
    """The lines of standard error, up to the first that starts with `prefix`."""
    lines = []
    for line in process.stderr:
        lines.append(line.strip())
        if line.startswith(prefix):
            return lines
    raise AssertionError("the process ended:\n" + "\n".join(lines))


def client(url, **options):
    return httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False, **options)


@dataclass
class Server:
    process: subprocess.Popen
    url: str
    http: httpx.Client
    said: list[str]


@contextmanager
def in_process(*arguments, **environment):
    with start(*arguments, "--port", 0, **environment) as process:
        try:
            said = read_until(process, "Serving on ")
            url = said[-1].split()[-1]
            with client(url) as http:
                yield Server(process, url, http, said)
        finally:
            process.kill()


@contextmanager
def in_thread(service, key=None, **settings):
    """Yields the URL."""
    settings = Settings(port=0, **settings)
    server = uvicorn.Server(uvicorn.Config(create_app(service, settings, key), log_config=None, ws="none"))
    with bind(settings) as listener:
        listener.listen()
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield url_of(listener)
        finally:
            server.should_exit = True
            thread.join()
