import csv
import gzip
import json

import duckdb
import pytest

from freshrank.events import FreshrankError

CLEAN = "user,item,rating,time\n007,café,4.5,1700000000\n17850,b,2.5,1700000060\n"
ROWS = [("007", "café", "click", 1700000000), ("17850", "b", "skip", 1700000060)]
OBJECTS = [
    {"user": "007", "item": "café", "rating": 4.5, "time": 1700000000},
    {"time": "2023-11-14T22:14:20Z", "user": 17850.0, "item": "b", "rating": 2.5},
]
SAVED = {
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
    "title and empty rows": "Ratings, by user,date,\n,,,\n\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "padded": CLEAN.replace(",", " , "),
    "quoted": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "joined files": CLEAN.replace("\n17850", "\nuser,item,rating,time\n17850").rstrip(),
    "spreadsheet ids": CLEAN.replace("17850", "17850.0").replace("007", '="007"'),
    "other names": CLEAN.replace("user,item,rating,time", "Customer ID,SKU,Stars,TS"),
    "gzip": gzip.compress(CLEAN.encode()),
    "json lines": "// export\n" + "\n\n".join(map(json.dumps, OBJECTS)),
    "json array": "\ufeff" + json.dumps(OBJECTS, indent=2),
    "gzipped json array": gzip.compress(json.dumps(OBJECTS).encode()),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_to_save_a_log_gives_the_same_events(read, name):
    assert read(SAVED[name]).rows == ROWS


def test_parquet_with_typed_columns_and_awkward_names(read, tmp_path):
    path = tmp_path / "log[1].parquet"
    duckdb.sql("""
        SELECT 18446744073709551615::UBIGINT AS user_id, 17850.0::DOUBLE AS "it""em", true AS clicked,
               TIMESTAMPTZ '2023-11-15 00:13:20+02' AS ts, {'device': 'tv'} AS context, [3, 4] AS tags
    """).write_parquet(str(path))
    log = read([path], columns={"item": 'it"em'})
    assert log.rows == [("18446744073709551615", "17850", "click", 1700000000)]
    assert log.events[0].context == {"device": "tv"}
    assert log.items["17850"].attributes == {"category": ["3", "4"]}


def test_another_encoding_is_named_and_then_read(read):
    log = read(CLEAN.encode("cp1252"))
    assert log.summary.rejected == {"wrong encoding": 1}
    assert "--encoding" in log.summary.warnings[0]
    assert read(CLEAN.encode("cp1252"), encoding="cp1252").rows == ROWS
    assert read(CLEAN.encode("utf-16"), encoding="utf-16").rows == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no usable row.*no rows"),
        ("user,item\n,a\n", "no usable row.*1 × missing user"),
        (CLEAN.encode("utf-16"), "--encoding utf-16"),
        (b"PK\x03\x04....", "save or unpack it as CSV"),
        (b"PAR1....", "damaged or cut off"),
        (b"\x1f\x8b.............", "damaged gzip"),
        ('[{"user": "u", "item": "i"}, {"us', "damaged or cut off"),
        ('{\n"events": []\n}', "one JSON object on each line"),
    ],
)
def test_an_unusable_file_gets_one_line_with_the_cause(read, content, message):
    with pytest.raises(FreshrankError, match=message) as caught:
        read(content)
    assert "\n" not in str(caught.value)


def test_bad_rows_are_kept_with_their_lines_and_the_rest_go_on(read, tmp_path):
    lines = [
        "user,item,note,time",
        'a,1,"two',
        'lines",1700000001',
        "",
        ",=2+2,,1700000002",
        'b,2,"never closed,1700000003',
        "c,3,,1700000004",
        'd,4,"fine",1700000005',
        "=1+1,5,,soon",
        "e,6,x,y,1700000006",
        "f,7",
        "1.23457E+18,8,,1700000007",
        "g," + "9" * 3_000_000,
        "h,9,,1700000008",
        "i,10,,17000",
    ]
    log = read("\n".join(lines), rejects=tmp_path / "rejects.csv")
    assert [event.user for event in log.events] == ["a", "c", "d", "h"]
    kept = list(csv.DictReader((tmp_path / "rejects.csv").read_text().splitlines()))
    assert {int(row["line"]): row["reason"] for row in kept} == {
        5: "missing user",
        6: "unclosed quote",
        9: "bad time",
        10: "too many cells",
        11: "too few cells",
        12: "user rounded by a spreadsheet",
        13: "line too long",
        15: "cut-off last line",
    }
    assert kept[2]["row"] == "'=1+1,5,,soon"
    assert sum(log.summary.rejected.values()) == len(kept)


def test_bad_json_lines_and_a_field_that_appears_late(read):
    good = '{"user": "u", "item": "i", "time": 5}\n' * 1200
    log = read(
        good + '[1]\n{"user": [1], "item": 1}\n{"user": "u", "item": "j", "time": 6, "action": "Buy"}\n{"us'
    )
    assert log.summary.rejected == {"not an object": 1, "bad user": 1, "bad JSON": 1}
    assert log.summary.actions == {"click": 1200, "buy": 1}


def test_a_cut_off_gzip_file_keeps_its_whole_rows(read):
    packed = gzip.compress(("user,item,time\n" + "".join(f"u,{n},{n}\n" for n in range(5000))).encode())
    log = read(packed[:-500])
    assert log.summary.rejected == {"cut-off gzip file": 1}
    assert len(log.events) > 3000
    assert all(event.item == str(int(event.time)) for event in log.events)


def test_the_rejects_file_never_overwrites_an_input(read, write):
    path = write("user,item\n,a\nu,b\n")
    with pytest.raises(FreshrankError, match="would overwrite"):
        read([path], rejects=path)
    assert path.read_text().endswith("u,b\n")
