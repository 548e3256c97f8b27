"""The commands that need Kafka: `replay`, `learner`, `worker` and `queries`."""

import ipaddress
import signal
import socket
import threading
import time
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import Progress

from freshrank.cli.flags import AsJson
from freshrank.cli.log_options import LogPaths, reads_logs, report_log
from freshrank.cli.output import note, print_facts, print_json, shown
from freshrank.cli.progress import metric_facts
from freshrank.cli.serve import bind_port
from freshrank.cli.settings_options import with_settings
from freshrank.cli.warm_up import warm_up
from freshrank.config import Settings
from freshrank.events import FreshrankError
from freshrank.stream.logs.options import LogOptions

_REPORT_SECONDS = 5
AliveFile = Annotated[
    Path | None,
    typer.Option("--alive-file", metavar="FILE", help="Touch this file while running, for a health check."),
]


def register(app: typer.Typer) -> None:
    for command in replay, learner, worker, queries:
        app.command(rich_help_panel="With Kafka")(command)


@with_settings("brokers", "topic_prefix", "partitions", hide_rest=True)
@reads_logs
def replay(
    logs: LogPaths,
    options: LogOptions,
    settings: Settings,
    speed: Annotated[
        float | None,
        typer.Option(
            "--speed", metavar="X", help="Seconds of the log to send each second; else all at once."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write log files into Kafka in time order. Replaying again counts each event once."""
    if speed is not None and not speed > 0:
        raise FreshrankError("--speed must be above 0; leave it out to send everything at once")
    from freshrank.stream.kafka.cluster import Cluster
    from freshrank.stream.kafka.replay import replay as send
    from freshrank.stream.logs.reader import open_log

    cluster, console, report = Cluster(settings), Console(stderr=True), _Reporter()
    note("Reading the log")
    with open_log(logs, options) as log:
        summary, start = log.summary, time.monotonic()
        report_log(summary)
        with Progress(console=console, disable=not console.is_interactive, redirect_stdout=False) as bar:
            task = bar.add_task("Replaying", total=summary.events)

            def advance(events: int) -> None:
                bar.advance(task, events)
                if bar.disable:
                    report(f"Replaying: {bar.tasks[0].completed:,.0f} of {summary.events:,} events")

            too_large = send(log, cluster, speed, advance)
    counts = {"events": summary.events, "users": summary.users, "items": summary.items}
    result = counts | {"rejected": summary.rejected | too_large, "seconds": time.monotonic() - start}
    if as_json:
        print_json(result | {"rejects_file": summary.rejects_file, "topic": cluster.events})
    else:
        print_facts({name.capitalize(): value for name, value in result.items()})


@with_settings("brokers", "topic_prefix", "data_dir", "snapshots", "metrics_port")
def learner(
    settings: Settings,
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Stop once everything in Kafka is learned.")
    ] = False,
    alive_file: AliveFile = None,
    as_json: AsJson = False,
) -> None:
    """Learn from the events in Kafka, and publish the model's changes to the workers."""
    from freshrank.serving.http.exporter import exporting
    from freshrank.stream.kafka.cluster import Cluster

    ticked: dict[str, Any] = {}
    cluster, stop, report = Cluster(settings, wait=True), threading.Event(), _Reporter()
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: stop.set())

    def on_tick(status: dict[str, Any]) -> None:
        nonlocal ticked
        ticked = status
        _touch(alive_file)
        report(f"{status['events']:,} events learned, {status['lag']:,} waiting, AUC {shown(status['auc'])}")

    from freshrank.stream.kafka.learning import Learning

    with closing(Learning(settings.data_dir, cluster, stop)) as learning, exporting(settings, lambda: ticked):
        note(f"Learning from {cluster.events}; the first time, this compiles kernels for about a minute")
        learning.run(until_idle, on_tick)
        status = learning.status()
    if as_json:
        print_json(status)
    else:
        counts = {name.capitalize(): status[name] for name in ("events", "late", "rejected", "lag")}
        print_facts(counts | metric_facts(status) | {"Model version": str(status["model_version"])})


@with_settings("brokers", "topic_prefix", "data_dir", "snapshots", "port", "host", "api_key_file")
def worker(
    settings: Settings,
    advertise: Annotated[
        str | None,
        typer.Option(
            "--advertise",
            envvar="FRESHRANK_ADVERTISE",
            metavar="URL",
            help="Where other workers and the query agents reach this one; by default, where it listens.",
        ),
    ] = None,
) -> None:
    """Keep some partitions' histories, follow the learner's model, and serve the HTTP API."""
    if advertise and not advertise.startswith(("http://", "https://")):
        raise FreshrankError(f"--advertise {advertise}: expected a URL, such as http://worker-1:8000")
    from freshrank.serving.http.server import serve
    from freshrank.stream.kafka.cluster import Cluster

    with bind_port(settings) as listener:
        cluster, url = Cluster(settings, wait=True), advertise or _own_url(listener)
        from freshrank.stream.kafka.service import KafkaWorker

        with closing(KafkaWorker(settings.data_dir, cluster, url, warm_up)) as service:
            serve(service, settings, listener, service.run)


@with_settings("brokers", "topic_prefix", "api_key_file", "metrics_port", hide_rest=True)
def queries(
    settings: Settings,
    url: Annotated[
        str | None,
        typer.Option("--url", metavar="URL", help="Ask this worker; by default, each user's owner."),
    ] = None,
    alive_file: AliveFile = None,
) -> None:
    """Answer the queries in Kafka, through the workers."""
    from freshrank.serving.http.access import api_key
    from freshrank.serving.http.exporter import exporting
    from freshrank.stream.kafka.cluster import Cluster
    from freshrank.stream.kafka.relay import Relay

    cluster = Cluster(settings, wait=True)
    from freshrank.stream.kafka.agents import run_agents

    relay = Relay(cluster, api_key(settings, create=True), url)
    with exporting(settings, relay.status):
        run_agents(cluster, relay, lambda: _touch(alive_file))


class _Reporter:
    """Prints a line of progress if it is news, and not too soon after the last."""

    def __init__(self) -> None:
        self._line, self._at = "", -float(_REPORT_SECONDS)

    def __call__(self, line: str) -> None:
        if line != self._line and time.monotonic() - self._at >= _REPORT_SECONDS:
            note(line)
            self._line, self._at = line, time.monotonic()


def _touch(file: Path | None) -> None:
    if file:
        file.touch()


def _own_url(listener: socket.socket) -> str:
    from freshrank.serving.http.server import url_of

    host, port = listener.getsockname()[:2]
    if not ipaddress.ip_address(host).is_unspecified:
        return url_of(listener)
    try:
        return f"http://{socket.gethostbyname(socket.gethostname())}:{port}"
    except OSError:
        raise FreshrankError("cannot find this machine's own address: give --advertise URL") from None
