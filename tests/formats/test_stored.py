"""A data folder of each released format must open, whole, for ever. Its events are simulated.

For a new format, add an archive with `python -m tests.formats.test_stored N`. Never replace an old one.
"""

import json
import shutil
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from freshrank import Engine
from freshrank.compare.shop import Shop, simulate
from freshrank.config import Settings
from freshrank.events import Event, Item, Profile
from freshrank.learner.learner import Learner
from freshrank.learner.model import Model
from freshrank.learner.offline_index import build_offline
from freshrank.learner.snapshots import Delta, Snapshots
from tests.engine.support import row_of

HERE = Path(__file__).parent
SMALL = {"ranker": "eta", "dim": 4, "hidden": 4, "matcher_dim": 4, "matcher_bits": 64, "short_history": 4}
USERS, DELETED = ["user-0", "user-1", "user-2"], "user-3"
VARIANTS = {"sim": {"ranker": "sim-hard", "share": 0.5}}
BOOTS = {"item": "boots", "title": "Bottes d'été", "category": ["Shoes", "Sale"]}
CLOGS = Item("clogs", {"title": "Red clogs", "category": ["Shoes", "Wood"]})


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


def observe_experiment(engine):
    variants = engine.status()["variants"]
    return {
        "variants": [engine.rank(user, []).variant for user in USERS],
        "counts": {name: [own["shown"], own["clicks"]] for name, own in variants.items()},
    }


def unpacked(number, folder):
    shutil.unpack_archive(HERE / f"format-{number}.tar.xz", folder)
    return json.loads((folder / "expected.json").read_text())


def opened(folder):
    """A long window keeps the stored impression waiting, however old the archive is."""
    return Engine(folder, join_window=1e12)


@pytest.mark.parametrize("number", [1, 2])
def test_a_released_folder_opens_with_its_histories_model_and_journal(number, tmp_path):
    stored = unpacked(number, tmp_path)
    with opened(tmp_path / "data") as engine:
        found = observe(engine, stored["time"], stored["items"])
    assert found["histories"] == stored["histories"] and all(found["histories"])
    assert found["status"] == stored["status"] and all(found["status"].values())
    assert found["scores"] == pytest.approx(stored["scores"], abs=1e-3)


def test_format_2_keeps_its_experiment_index_build_labels_and_deletion(tmp_path):
    stored = unpacked(2, tmp_path)
    with opened(tmp_path / "data") as engine:
        assert observe_experiment(engine) == stored["experiment"]
        assert set(stored["experiment"]["variants"]) == {"control", "sim"}
        newest = max(int(file.stem) for file in tmp_path.glob("data/snapshots/variant.*/*.safetensors"))
        assert engine.status()["variants"]["sim"]["index_version"] == newest
        answer = engine.recommend(USERS[0], categories=["sale"], explain=True)
        boots = answer.catalog["boots"]
        assert [one.item for one in answer.items] == ["boots"]
        assert (boots.title, boots.categories) == (BOOTS["title"], BOOTS["category"])
        assert engine.ingest([{"user": DELETED, "item": "boots", "time": stored["time"]}]).accepted == 0
        assert (engine.history(DELETED), engine.recommend(DELETED).fallback) == ([], "trending")


def test_a_delta_of_format_2_follows_its_snapshot(tmp_path):
    unpacked(2, tmp_path)
    delta = Delta.decode((tmp_path / "delta").read_bytes())
    snapshot = Snapshots(str(tmp_path / "data/snapshots")).read(delta.base)
    model = Model(Settings().with_layout(snapshot.shape))
    for part in snapshot, delta:
        model.load(part.arrays, part.version, for_training=False)
    row = row_of(model.items, CLOGS.item)
    assert model.catalog.labels(np.array([row])) == [tuple(CLOGS.attributes.values())]
    assert model.rankers["sim"].items["vector"][row].any()


def write_folder(folder):
    records = [record for part in simulate(Shop(users=4, items=40, events=120)) for record in part]
    events = [
        replace(record, request=f"r{n}") for n, record in enumerate(records) if isinstance(record, Event)
    ]
    items, time = [record.item for record in records if isinstance(record, Item)][:10], events[-1].time
    with Engine(folder, **SMALL, variants=VARIANTS) as engine:
        engine.put_items([BOOTS, *(record for record in records if isinstance(record, Item))])
        engine.put_users(record for record in records if isinstance(record, Profile))
        engine.ingest([*events, {"user": USERS[0], "item": items[0], "action": "impression", "time": time}])
        engine.delete_user(DELETED)
        engine.checkpoint()
        build_offline(folder, engine.settings)
        engine.flush()
        engine.ingest([{"user": USERS[1], "item": items[1], "time": time}, {"item": "has no user"}])
        return observe(engine, time, items) | {
            "time": time,
            "items": items,
            "experiment": observe_experiment(engine),
        }


def write_archive(number):
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as copy:
        data = Path(folder, "data")
        Path(folder, "expected.json").write_text(json.dumps(write_folder(data)))
        shutil.copytree(data, copy, dirs_exist_ok=True)
        with closing(Learner(Path(copy), Settings())) as learner:
            learner.put_items([CLOGS])
            Path(folder, "delta").write_bytes(learner.publish().encode())
        build_offline(data, Settings())  # newer than the model's, so the next start reads the file
        snapshots = Snapshots(str(data / "snapshots"))
        snapshots.announce(snapshots.latest(), keep=1)
        for log in data.glob("*/LOG*"):  # RocksDB's own diary names the machine
            log.unlink()
        shutil.make_archive(str(HERE / f"format-{number}"), "xztar", folder, owner="root", group="root")


if __name__ == "__main__":
    write_archive(int(sys.argv[1]))
