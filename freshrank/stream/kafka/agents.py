"""The Faust matching and ranking agents. Importing Faust reads `sys.argv`, so only their command does."""

import asyncio
import logging
import signal
import ssl
import tempfile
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

CONCURRENCY = 16  # queries in progress in each agent


def run_agents(cluster: Cluster, relay: Relay, beat: Callable[[], None]) -> None:
    """Answers queries until SIGTERM or SIGINT. `beat` is called each second while they run."""
    with (
        tempfile.TemporaryDirectory(prefix="freshrank-queries-") as folder,
        ThreadPoolExecutor(2 * CONCURRENCY, "query") as threads,
    ):

        async def main() -> None:
            # An app belongs to the loop that is running when it is made.
            await _run(_build(cluster, relay, folder, threads), beat)

        asyncio.run(main())


def _build(cluster: Cluster, relay: Relay, folder: str, threads: ThreadPoolExecutor) -> faust.App:
    app = faust.App(
        cluster.name("agents"),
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
    queries, answers = app.topic(cluster.queries), app.topic(cluster.answers)

    def agent(name: str, ranks: bool) -> None:
        async def answer_queries(stream: Any) -> None:
            async for event in stream.events():
                message = event.message
                query = Query.open(message.value, f"kafka-{message.partition}-{message.offset}")
                if query.needs_ranking != ranks:
                    continue
                reply = await asyncio.get_running_loop().run_in_executor(threads, relay.reply, query)
                try:
                    # The second wait is for the broker: a query is acknowledged only after its answer.
                    await (await answers.send(key=query.id.encode(), value=reply))
                except Exception as error:
                    log.warning("cannot send the answer to query %r: %r", query.id, error)

        app.agent(queries, name=name, concurrency=CONCURRENCY)(answer_queries)

    agent("matching", ranks=False)
    agent("ranking", ranks=True)
    return app


async def _run(app: faust.App, beat: Callable[[], None]) -> None:
    stop = asyncio.Event()
    for number in signal.SIGINT, signal.SIGTERM:
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    try:
        await app.start()
        log.info("Answering queries")
        while not stop.is_set():
            if app.crashed:
                raise FreshrankError(f"the query agents stopped: {app.crash_reason!r}")
            beat()
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), 1)
    finally:
        await app.stop()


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
