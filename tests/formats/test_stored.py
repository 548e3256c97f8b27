"""A data folder of each released format must open, whole, for ever. Its events are simulated.

For a new format, add an archive with `python -m tests.formats.test_stored N`. Never replace an old one.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from freshrank import Engine
from freshrank.compare.shop import Shop, simulate
from freshrank.events import Event, Item, Profile

HERE = Path(__file__).parent
SMALL = {"dim": 4, "hidden": 8, "matcher_dim": 4, "short_history": 4, "top_k": 4, "keep_snapshots": 2}
USERS = ["user-0", "user-1", "user-2"]


def observe(engine, time, items):
    return {
        "histories": [[[e.id, e.item, e.action, e.time] for e in engine.history(user)] for user in USERS],
        "status": {name: engine.status()[name] for name in ("events", "pending", "waiting", "rejected")},
        "scores": {
            f"{user} {entry.item}": entry.score
            for user in USERS
            for entry in engine.rank(user, items, time=time).items
        },
    }


@pytest.mark.parametrize("archive", ["format-1.tar.xz"])
def test_a_released_folder_opens_with_its_histories_model_and_journal(archive, tmp_path):
    shutil.unpack_archive(HERE / archive, tmp_path)
    stored = json.loads((tmp_path / "expected.json").read_text())
    # A long window keeps the stored impression waiting, however old the archive is.
    with Engine(tmp_path / "data", join_window=1e12) as engine:
        found = observe(engine, stored["time"], stored["items"])
    assert found["histories"] == stored["histories"] and all(found["histories"])
    assert found["status"] == stored["status"] and all(found["status"].values())
    assert found["scores"] == pytest.approx(stored["scores"], abs=1e-3)


def write_archive(number):
    records = [record for part in simulate(Shop(users=3, items=40, events=400)) for record in part]
    events = [record for record in records if isinstance(record, Event)]
    items, time = [record.item for record in records if isinstance(record, Item)][:10], events[-1].time
    with tempfile.TemporaryDirectory() as folder:
        with Engine(Path(folder, "data"), **SMALL) as engine:
            engine.put_items(record for record in records if isinstance(record, Item))
            engine.put_users(record for record in records if isinstance(record, Profile))
            engine.ingest(
                [*events[:-1], {"user": USERS[0], "item": items[0], "action": "impression", "time": time}]
            )
            engine.flush()
            engine.ingest([events[-1], {"item": "has no user"}])
            expected = observe(engine, time, items) | {"time": time, "items": items}
        Path(folder, "expected.json").write_text(json.dumps(expected))
        for log in Path(folder).glob("data/*/LOG*"):  # RocksDB's own diary names the machine
            log.unlink()
        shutil.make_archive(str(HERE / f"format-{number}"), "xztar", folder, owner="root", group="root")


if __name__ == "__main__":
    write_archive(int(sys.argv[1]))
