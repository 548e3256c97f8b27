import time

import pytest

from freshrank.events import FreshrankError, Invalid
from freshrank.stream.logs.times import time_reader

MOMENT = 1706713500  # 2024-01-31 15:05 UTC


def log_of(*times):
    return "user;item;time\n" + "".join(f"u;i;{one}\n" for one in times)


@pytest.fixture
def far_time_zone(monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


def test_every_spelling_gives_the_same_moment_in_any_zone(read, far_time_zone):
    spellings = [
        *(MOMENT, MOMENT * 10**3, MOMENT * 10**6, f"{MOMENT},0", f"{MOMENT:,}"),
        *("2024-01-31T15:05:00", "2024-01-31t15:05:00z", "2024-01-31 17:05+02:00", "2024-01-31 15:05:00 UTC"),
        *(
            "2024-01-31 10:05:00 -0500",
            "2024-01-31 16:05 Europe/Paris",
            "2024/1/31 15:05",
            "2024-01-31 15.05",
        ),
        *("31/01/2024 15:05", "31.1.24 15:05", "31-Jan-24 3:05 PM", "January 31st, 2024 at 3:05 p.m."),
        *("Wed, 31 Jan 2024 15:05:00 GMT", "31/Jan/2024:15:05:00 +0000"),
    ]
    assert [event.time for event in read(log_of(*spellings)).events] == [MOMENT] * len(spellings)


@pytest.mark.parametrize(
    ("text", "time_format"),
    [("202401311505", None), ("45322.628472222", "excel"), ("15h05 24|31|01", "%Hh%M %y|%d|%m")],
)
def test_formats_that_belong_to_a_whole_column(text, time_format):
    assert time_reader("log", [text], time_format, lambda: True)(text) == MOMENT


@pytest.mark.parametrize("text", ["soon", "2024-02-30", "2024-01-31 25:00", "1.71E+09", "1 Foo 2024", "inf"])
def test_an_unreadable_time_is_refused(text):
    with pytest.raises(Invalid, match="time"):
        time_reader("log", [], None, lambda: True)(text)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["01/02/2024"], r"'01/02/2024' .*line 2.*--day-first or --month-first"),
        (["13/02/2024", "02/13/2024"], "has the day first but"),
        (["24/01/02"], "--day-first or --month-first"),
        (["45322.5"], "--time-format excel or --time-format epoch"),
    ],
)
def test_an_ambiguous_time_is_never_guessed(read, times, message):
    with pytest.raises(FreshrankError, match=message):
        read(log_of(*times))


def test_a_flag_or_a_date_in_any_file_settles_day_and_month(read, write):
    assert (
        read(log_of("01/02/2024"), day_first=True).summary.as_json()["first_time"] == "2024-02-01T00:00:00Z"
    )
    files = [write(log_of("01/02/2024"), "a.csv"), write(log_of("01/13/2024"), "b.csv")]
    assert read(files).summary.as_json()["first_time"] == "2024-01-02T00:00:00Z"


def test_a_date_column_and_a_clock_column_are_joined(read):
    assert read("user,item,Date,Time\nu,i,2024-01-31,15:05\n").events[0].time == MOMENT


def test_outlying_times_are_counted_and_kept(read):
    summary = read(log_of(0, *range(MOMENT, MOMENT + 30), 4_000_000_000)).summary
    assert (summary.events, summary.outlying_times) == (32, 2)
