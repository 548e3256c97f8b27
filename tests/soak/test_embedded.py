"""The embedded server, as a real process under load."""

import os
import shutil
import signal
from random import Random

from freshrank import Engine
from freshrank.learner.snapshots import Snapshots
from freshrank.stream.embedded import FIRST_EVENTS
from tests.soak.processes import SEED, kill_again_and_again
from tests.soak.traffic import PROBE, Traffic, assert_learner_holds


def started(command, folder, *flags):
    """A server and its traffic, past the first events, for which writes wait."""
    server = command("serve", "--data-dir", folder, *flags).start()
    server.until_up()
    traffic = Traffic([server])
    with traffic:
        random = Random(SEED)
        while traffic.counts["acknowledged"] < FIRST_EVENTS:
            traffic.write(random)
    return server, traffic


def test_kills_lose_and_double_nothing_and_a_backup_restores(command, tmp_path):
    folder, backup = tmp_path / "data", tmp_path / "backup"
    server, traffic = started(command, folder)
    with traffic:
        second = command("serve", "--data-dir", folder).start()
        assert second.end() == 1 and "another freshrank is using it" in second.said()
        kill_again_and_again("server", server, folder / "snapshots", traffic)
        traffic.goes_on("versions", 2)

        # The backup of docs/operations.md, without a stop.
        saved = {user: server.http.get(f"/v1/users/{user}/history").json()["events"] for user in ("u0", "u1")}
        os.kill(server.process.pid, signal.SIGSTOP)
        shutil.copytree(folder, backup)
        os.kill(server.process.pid, signal.SIGCONT)

        traffic.goes_on("acknowledged", 50)
        assert server.end(signal.SIGTERM) == 0
        snapshots = Snapshots(str(folder / "snapshots"))
        assert snapshots.read(snapshots.latest()).position["events"] >= traffic.counts["acknowledged"]

        # What a kill leaves in the middle of a snapshot, and between a snapshot and its commit.
        latest = snapshots.latest()
        whole = (folder / f"snapshots/{latest}.safetensors").read_bytes()
        for name in "unfinished", f"{latest + 1}.safetensors":
            (folder / "snapshots" / name).write_bytes(whole[: len(whole) // 2])
        server.start().until_up()
        assert latest + 1 not in snapshots.versions()
        traffic.goes_on("versions", 2)
    histories = traffic.check_all(server)
    assert server.end(signal.SIGTERM) == 0
    assert_learner_holds(folder, histories)

    with Engine(backup) as restored:
        restored.flush()
        lengths = [len(restored.history(user)) for user in histories]
        assert restored.status()["events"] == sum(lengths) < sum(map(len, histories.values()))
        assert {event["item"] for event in saved["u0"]} <= {event.item for event in restored.history("u0")}
        restored.delete_user("u1")  # as if deleted since the backup
        assert saved["u1"] and not restored.ingest(saved["u1"]).accepted and not restored.history("u1")


def test_a_full_disk_refuses_writes_serves_reads_and_is_outlived(command, disk):
    server, traffic = started(command, disk.path / "data", "--checkpoint-interval", 1)
    server.until(lambda: not server.status()["lag"])
    disk.fill(but=300_000)  # room for some events, but for no snapshot
    with traffic:
        server.until(lambda: "checkpoints fail" in server.said())
        disk.fill()
        server.until(lambda: "writes cannot be stored" in server.said())
        traffic.goes_on("histories", 3)
        for path, record in ("events", {"user": "new", "item": "new"}), ("items", {"item": "new"}):
            reply = server.http.post(f"/v1/{path}", json=[record])
            assert reply.status_code == 503 and "No space left" in reply.json()["error"]
        assert server.http.post("/v1/rank", json=PROBE).is_success and server.status()["disk_trouble"]
        assert server.http.get("/ready").status_code == 503
        assert server.http.get("/health").json()["status"] == "degraded"

        disk.free()
        server.until_up()
        traffic.goes_on("versions", 2)
        assert server.http.get("/v1/users/new/history").json() == {"events": []}
        # Only what reached the disk outlives this.
        server.end(signal.SIGKILL)
        server.start().until_up()
    histories = traffic.check_all(server)
    assert server.end(signal.SIGTERM) == 0
    assert_learner_holds(disk.path / "data", histories)
