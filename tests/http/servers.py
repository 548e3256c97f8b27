"""Real servers on loopback: the `freshrank` command as a process, or the application in a thread."""

import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
from prometheus_client.parser import text_string_to_metric_families

from freshrank.config import Settings
from freshrank.serving.http.app import create_app
from freshrank.serving.http.server import bind, serving_in_thread, url_of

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


def metrics(http):
    families = text_string_to_metric_families(http.get("/metrics").text)
    return {(s.name, *sorted(s.labels.values())): s.value for family in families for s in family.samples}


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
def in_thread(service, key=None, port=0, **settings):
    """Yields the URL."""
    settings = Settings(port=port, **settings)
    with bind(settings) as listener, serving_in_thread(create_app(service, settings, key), listener):
        yield url_of(listener)
