import hashlib
import random

from freshrank.stream.logs import store
from freshrank.stream.logs.reader import open_log

HEADER = "user,item,time\n"


def test_events_come_by_time_then_file_then_row(write, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "INSERT_ROWS", 250)
    generator = random.Random(0)
    rows = [(str(number), generator.randrange(20)) for number in range(900)]
    for part in range(3):
        lines = (f"u,{item},{time}\n" for item, time in rows[part * 300 : part * 300 + 300])
        write(HEADER + "".join(lines), f"logs/{part}.csv")
    write("not a log", "logs/README.txt")
    write(HEADER, "logs/quiet-day.csv")
    for path in (tmp_path / "logs", tmp_path / "logs/*.csv"):
        with open_log([path]) as log:
            batches = list(log.events(batch=400))
        assert [len(batch) for batch in batches] == [400, 400, 100]
        found = [(event.item, event.time) for batch in batches for event in batch]
        assert found == sorted(rows, key=lambda row: row[1])


def test_identical_rows_are_two_events_whose_ids_never_change(read):
    recipe = [hashlib.md5(f"u\x1fi\x1fclick\x1f5000000\x1f{n}".encode()).hexdigest() for n in (1, 2)]
    assert [event.id for event in read(HEADER + "u,i,5\nu,i,5\n").events] == recipe
    resaved = read("ts;sku;user;tab\n9;j;u;1\n5;i;u;1\n5;i;u;2\n", context=("tab",))
    assert [event.id for event in resaved.events[:2]] == recipe


def test_overlapping_files_count_each_event_once(read, write):
    first, second = (
        write(HEADER + "u,a,1\nu,b,2\n", "1.csv"),
        write(HEADER + "u,b,2\nu,b,2\nu,c,3\n", "2.csv"),
    )
    log = read([first, second, first])
    assert [event.item for event in log.events] == ["a", "b", "b", "c"]
    assert log.summary.rejected == {"already in an earlier file": 1}


def test_given_ids_are_kept_and_scoped_by_user(read):
    log = read("event_id,user,item,time,click,like\ne,u,a,1,1,1\ne,v,a,2,0,0\ne,u,b,3,1,0\n")
    assert [(event.user, event.action, event.id == "e") for event in log.events] == [
        ("u", "click", True),
        ("u", "like", False),
        ("v", "skip", True),
    ]
    assert log.summary.rejected == {"repeated id": 1}


def test_a_log_without_times_keeps_its_order_and_its_ids(read):
    first, again = (read("user,item\nu,b\nu,a\nu,b\n") for _ in range(2))
    assert [event.item for event in first.events] == ["b", "a", "b"]
    assert [event.id for event in first.events] == [event.id for event in again.events]
    assert len({event.id for event in first.events}) == 3
    assert "no time column" in first.summary.warnings[0]
