"""Hard SIM on a real broker."""

from freshrank.learner.offline_index import build_offline
from freshrank.serving.answers import Question
from freshrank.stream.kafka.cluster import Cluster
from tests.stream.rigs import events, eventually, learn, send, working

RANK = Question("rank", "u1", items=[f"i{n}" for n in range(20)], time=2e9)


def test_an_offline_build_reaches_a_worker_and_changes_its_answer(cluster, tmp_path):
    cluster = Cluster(cluster.settings.model_copy(update={"ranker": "sim-hard", "short_history": 2}))

    def served(status):
        eventually(lambda: worker.ready() and worker.status()["model_version"] == status["model_version"])
        assert worker.status()["index_version"] == status["index_version"]
        return worker.answer(RANK).items

    send(cluster, events(300))
    with working(cluster, tmp_path / "worker") as worker:
        before = served(learn(cluster, tmp_path / "learner"))
        build = build_offline(tmp_path / "learner", cluster.settings)
        status = learn(cluster, tmp_path / "learner")
        assert (status["index_version"], status["index_offline"], status["events"]) == (
            build["version"],
            True,
            300,
        )
        assert served(status) != before
