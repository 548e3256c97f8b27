import json
from datetime import UTC, datetime

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from freshrank.events import (
    MAX_ATTRIBUTES,
    MAX_ID_LENGTH,
    MAX_LIST_LENGTH,
    MAX_TEXT_LENGTH,
    Deletion,
    Event,
    Invalid,
    Item,
    Profile,
    Record,
)
from freshrank.parsing import parse_each, parse_event, parse_id, parse_item, parse_profile, parse_time

NOW = 1_700_000_000.0
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=80)

any_text = st.text(st.characters(exclude_categories=()), max_size=8)
any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | any_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(any_text, inner, max_size=3),
    max_leaves=5,
)
ids = st.text(min_size=1, max_size=8).filter(str.strip)
scalars = st.booleans() | st.integers(-(2**70), 2**70) | st.floats(-1e100, 1e100) | st.text(max_size=8)
attributes = st.dictionaries(ids.map("a{}".format), scalars | st.lists(scalars, max_size=3), max_size=3)
good_events = st.fixed_dictionaries(
    {"user": ids | st.integers(), "item": ids},
    optional={"action": ids, "time": st.floats(0, 1e18), "id": ids, "request": ids, "context": attributes},
)
good_records = st.one_of(
    good_events.map(lambda value: parse_event(value, NOW)),
    st.builds(lambda item, rest: parse_item({**rest, "item": item}), ids, attributes),
    st.builds(lambda user, rest: parse_profile({**rest, "user": user}), ids, attributes),
    st.builds(Deletion, ids, st.floats(0, 2e9)),
)


def test_defaults():
    assert parse_event({"user": 7, "item": "007"}, NOW) == Event("7", "007", "click", NOW)
    assert parse_event({"user": "u", "item": "i", "action": " Cart "}, NOW).action == "cart"


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"user": None}, "missing user"),
        ({"item": "  "}, "missing item"),
        ({"user": True}, "bad user"),
        ({"user": "\ud800"}, "bad user"),
        ({"item": float("inf")}, "bad item"),
        ({"item": "x" * (MAX_ID_LENGTH + 1)}, "item too long"),
        ({"action": "x" * 65}, "action too long"),
        ({"time": "01/02/2024"}, "bad time"),
        ({"time": "nan"}, "bad time"),
        ({"time": "9999-12-31"}, "bad time"),
        ({"time": True}, "bad time"),
        ({"context": [1]}, "bad context"),
        ({"context": {"a": {"b": 1}}}, "bad context"),
        ({"context": {"a": "x" * (MAX_TEXT_LENGTH + 1)}}, "bad context"),
        ({"context": {"a": [0] * (MAX_LIST_LENGTH + 1)}}, "bad context"),
        ({"context": {str(n): n for n in range(MAX_ATTRIBUTES + 1)}}, "bad context"),
    ],
)
def test_a_bad_field_is_named(change, reason):
    with pytest.raises(Invalid) as caught:
        parse_event({"user": "u", "item": "i"} | change, NOW)
    assert caught.value.reason == reason


def test_nulls_are_absent_and_numpy_values_become_plain():
    item = parse_item(
        {"item": np.int64(3), "a": None, "b": float("nan"), "v": np.array([0.5]), "hidden": True}
    )
    assert item == Item("3", {"v": [0.5]}, hidden=True)
    assert parse_profile({"user": "u", "age": 30}) == Profile("u", {"age": 30})


def test_a_bad_record_does_not_stop_its_batch():
    records, rejections = parse_each([{"item": "a"}, 5, {}, {"item": "b"}], parse_item)
    assert [record.item for record in records] == ["a", "b"]
    assert [(one.index, one.reason) for one in rejections] == [(1, "not an object"), (2, "missing item")]


@seeded
@given(good_events, st.sampled_from(Event.__struct_fields__), any_json)
def test_any_value_in_any_field_is_refused_or_can_be_stored(value, field, noise):
    records, rejections = parse_each([value | {field: noise}], lambda one: parse_event(one, NOW))
    assert len(records) + len(rejections) == 1
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(records), type=list[Event]) == records
    assert json.loads(msgspec.json.encode(rejections)) == msgspec.to_builtins(rejections)


@seeded
@given(good_records)
def test_records_survive_both_encodings(record):
    for codec in (msgspec.json, msgspec.msgpack):
        assert codec.decode(codec.encode(record), type=Record) == record


@seeded
@given(good_events)
def test_parsing_twice_changes_nothing(value):
    event = parse_event(value, NOW)
    assert parse_event(json.loads(msgspec.json.encode(event)), 0.0) == event


@seeded
@given(st.integers(200_000_000, 4_000_000_000))
def test_every_spelling_of_a_moment_agrees(seconds):
    moment = datetime.fromtimestamp(seconds, UTC)
    spellings = [seconds, str(seconds), seconds * 10**3, seconds * 10**6, moment, moment.isoformat()]
    assert {parse_time(one) for one in [*spellings, moment.replace(tzinfo=None).isoformat()]} == {seconds}


@seeded
@given(st.integers(-(2**64), 2**64))
def test_an_integer_id_keeps_every_digit(number):
    assert parse_id(number, "user") == str(number)
