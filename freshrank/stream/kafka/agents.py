"""The Faust matching and ranking agents. Importing Faust reads `sys.argv`, so only their command does."""

import asyncio
import logging
import os
import signal
import ssl
import tempfile
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import faust

from freshrank.config import Settings
from freshrank.events import FreshrankError
from freshrank.stream.kafka.cluster import Cluster
from freshrank.stream.kafka.relay import Query, Relay

log = logging.getLogger(__name__)

# Each is an app and a consumer group of its own. Two agents of one app share each message, and a
# rebalance then waits for ever on those that only one of them had taken.
AGENTS = "matching", "ranking"
CONCURRENCY = 16  # queries in progress in each agent
_QUIET_SECONDS = 10.0
_STOP_SECONDS = 8.0


def run_agents(cluster: Cluster, relay: Relay, beat: Callable[[], None]) -> None:
    """Answers queries until SIGTERM or SIGINT. `beat` is called each second while they run."""
    _quieten(logging.getLogger("aiokafka"))
    with (
        tempfile.TemporaryDirectory(prefix="freshrank-queries-") as folder,
        ThreadPoolExecutor(len(AGENTS) * CONCURRENCY, "query") as threads,
    ):

        async def main() -> None:
            # An app belongs to the loop that is running when it is made.
            await _run([_build(name, cluster, relay, folder, threads) for name in AGENTS], beat)

        asyncio.run(main())


class _AcksInOrder:
    """Given acknowledgements out of order, Faust commits past a query that is still being answered."""

    def __init__(self) -> None:
        self._begun: dict[int, deque[Any]] = defaultdict(deque)
        self._finished: set[int] = set()

    def begin(self, event: Any) -> None:
        self._begun[event.message.partition].append(event)

    def finish(self, event: Any) -> list[Any]:
        """The events that no unfinished one now precedes."""
        begun, done = self._begun[event.message.partition], []
        self._finished.add(id(event))
        while begun and id(begun[0]) in self._finished:
            self._finished.remove(id(begun[0]))
            done.append(begun.popleft())
        return done


def _build(name: str, cluster: Cluster, relay: Relay, folder: str, threads: ThreadPoolExecutor) -> faust.App:
    app = faust.App(
        cluster.name(name),
        broker=[f"kafka://{address.strip()}" for address in cluster.settings.brokers.split(",")],
        broker_credentials=credentials(cluster.settings),
        broker_commit_interval=1,
        broker_heartbeat_interval=1,
        broker_session_timeout=10,
        datadir=folder,  # it stays empty: the agents have no tables
        key_serializer="raw",
        value_serializer="raw",
        table_standby_replicas=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
    )
    answers, acks = app.topic(cluster.answers), _AcksInOrder()

    async def answer(query: Query) -> None:
        reply = await asyncio.get_running_loop().run_in_executor(threads, relay.reply, query)
        try:
            delivery = await answers.send(key=query.id.encode(), value=reply)
            await delivery
        except Exception as error:
            log.warning("cannot send the answer to query %r: %r", query.id, error)

    async def agent(stream: Any) -> None:
        async for event in stream.noack().events():
            message = event.message
            acks.begin(event)
            query = Query.open(message.value, f"kafka-{message.partition}-{message.offset}")
            if query.agent == name:
                await answer(query)
            for done in acks.finish(event):
                await stream.ack(done)

    app.agent(app.topic(cluster.queries), name=name, concurrency=CONCURRENCY)(agent)
    return app


async def _run(apps: list[faust.App], beat: Callable[[], None]) -> None:
    stop = asyncio.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    try:
        await asyncio.gather(*(app.start() for app in apps))
        log.info("Answering queries")
        while not stop.is_set():
            for app in apps:
                if app.crashed:
                    raise FreshrankError(f"the agent {app.conf.id} stopped: {app.crash_reason!r}")
            beat()
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), 1)
    finally:
        deadline = threading.Timer(_STOP_SECONDS, _give_up)
        deadline.daemon = True
        deadline.start()
        await asyncio.gather(*(app.stop() for app in apps))


def _give_up() -> None:
    """Faust never finishes stopping while the broker is away. Unanswered queries stay in Kafka."""
    log.error("the agents did not stop in %g s; leaving without them", _STOP_SECONDS)
    os._exit(1)


def _quieten(logger: logging.Logger) -> None:
    """While a broker is away, aiokafka reports it a hundred times a second."""
    told_at = -_QUIET_SECONDS

    def is_due(_: logging.LogRecord) -> bool:
        nonlocal told_at
        due = time.monotonic() - told_at >= _QUIET_SECONDS
        told_at = time.monotonic() if due else told_at
        return due

    handler = logging.StreamHandler()
    handler.addFilter(is_due)
    logger.handlers, logger.propagate = [handler], False


def credentials(settings: Settings) -> Any:
    """The security settings that `Cluster.config` gives librdkafka, as Faust takes them."""
    context = None
    if settings.kafka_security.endswith("ssl"):
        context = ssl.create_default_context(cafile=settings.kafka_ca_file)
        if settings.kafka_cert_file:
            context.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file)
    if settings.kafka_security.startswith("sasl") and settings.sasl_password:
        return faust.SASLCredentials(
            username=settings.sasl_username,
            password=settings.sasl_password.get_secret_value(),
            mechanism=settings.sasl_mechanism,
            ssl_context=context,
        )
    return faust.SSLCredentials(context) if context else None
