"""The processes of a Kafka deployment: `freshrank learner`, `worker` and `queries`."""

import gc
import ipaddress
import os
import signal
import socket
import threading
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from freshrank.cli.flags import AsJson
from freshrank.cli.output import note, print_facts, print_json, shown
from freshrank.cli.progress import Reporter, metric_facts
from freshrank.cli.serve import bind_port
from freshrank.cli.settings_options import with_settings
from freshrank.cli.warm_up import warm_up
from freshrank.config import Settings
from freshrank.events import FreshrankError

_LEARNER_NICENESS = 10  # where it shares a processor with a worker or the broker, they go first
AliveFile = Annotated[
    Path | None,
    typer.Option("--alive-file", metavar="FILE", help="Touch this file while running, for a health check."),
]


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
    cluster, stop, report = Cluster(settings, wait=True), threading.Event(), Reporter()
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
        gc.freeze()  # or each full collection would stall the deltas to look through all of torch
        os.nice(_LEARNER_NICENESS)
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
