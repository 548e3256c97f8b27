"""A broker of the test's own, which asks for a password, starts late, and is killed."""

import logging
from concurrent.futures import ThreadPoolExecutor

import pytest

from freshrank.config import load_settings
from freshrank.events import FreshrankError
from freshrank.serving.answers import Question
from freshrank.stream.kafka.cluster import Cluster
from tests.kafka_broker import Broker
from tests.stream.rigs import events, eventually, learning, working

PASSWORD = "hunter2-and-more"


@pytest.mark.usefixtures("brokers")  # for its check that Java is there
def test_the_processes_wait_for_a_scram_broker_and_outlast_its_restart(tmp_path, caplog, capfd, monkeypatch):
    def settings(password):
        return load_settings(
            brokers=broker.scram_address, partitions=2, publish_interval=0.2, kafka_security="sasl_plaintext",
            sasl_mechanism="SCRAM-SHA-512", sasl_username="ann", sasl_password=password,
        )  # fmt: skip

    def served(count):
        status = worker.status()
        return (status.get("events"), status["lag"]) == (count, 0) and worker.answer(question).model_version

    caplog.set_level(logging.DEBUG, "freshrank")
    question = Question("rank", "u1", items=["i1"])
    with Broker(scram=("ann", PASSWORD), started=False) as broker:
        with monkeypatch.context() as patch, ThreadPoolExecutor(2) as threads:
            patch.setattr("freshrank.stream.kafka.cluster.PATIENCE", 1)
            right, wrong = (
                threads.submit(Cluster, settings(one), wait=True) for one in (PASSWORD, "hunter2")
            )
            try:
                eventually(lambda: "waiting for it" in caplog.text)
            finally:
                broker.start()
        with pytest.raises(FreshrankError, match=r"(?i)authentication") as refusal:
            wrong.result()

        with working(right.result(), tmp_path) as worker, learning(right.result(), tmp_path) as learner:
            worker.ingest(events(60))
            before = eventually(lambda: served(60))
            broker.stop()
            eventually(lambda: "lost touch with the workers' group" in caplog.text)
            assert (len(worker.history("u1")), worker.answer(question).model_version) == (5, before)
            broker.start()
            eventually(lambda: worker.ingest(events(60, start=60)))
            assert eventually(lambda: learner.done() or served(120)) > before
            eventually(lambda: worker.history("u1") == events(120)[1::12])
    assert "hunter2" not in f"{caplog.text} {capfd.readouterr()} {refusal.value}"
