import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshrank.events import FreshrankError
from freshrank.stream.kafka.deltas import Assembler, Manifest, pack

DELTAS = st.lists(st.binary(min_size=1, max_size=60), min_size=1, max_size=5)


def manifest(version, run=0):
    return Manifest(run, version, snapshot=0, since=0, snapshots="/snapshots")


def assemble(messages):
    found = filter(None, map(Assembler().add, messages))
    return [(closing.version, delta) for closing, delta in found]


def packed(deltas, size):
    return [part for version, delta in enumerate(deltas) for part in pack(manifest(version), delta, size)]


@given(DELTAS, st.integers(1, 70))
def test_deltas_come_out_as_they_went_in(deltas, size):
    assert assemble(packed(deltas, size)) == list(enumerate(deltas))


@given(DELTAS, st.integers(1, 20), st.data())
def test_a_lost_repeated_or_foreign_message_never_yields_a_wrong_delta(deltas, size, data):
    messages = packed(deltas, size)
    at = data.draw(st.integers(0, len(messages) - 1))
    messages[at : at + 1] = data.draw(st.sampled_from([[], [messages[at]] * 2, [b"\xc1junk"]]))
    whole = [(version, delta) for version, delta in assemble(messages) if delta]
    assert set(whole) <= set(enumerate(deltas))
    assert len(whole) >= len(deltas) - 1


def test_a_delta_sent_again_after_a_failed_attempt_is_whole():
    parts = pack(manifest(1), b"abcdef", 2)
    assert assemble(parts[:2] + parts) == [(1, b"abcdef")]


def test_the_chunks_of_a_learner_that_died_are_not_used():
    abandoned, fresh = pack(manifest(1), b"abcd", 2)[:-1], pack(manifest(2, run=9), b"wxyz", 2)
    assert assemble(abandoned + fresh[1:]) == [(2, b"")]


def test_every_message_fits_a_broker_with_default_limits():
    parts = pack(manifest(1), bytes(2_500_000))
    assert len(parts) == 4
    assert max(map(len, parts)) < 1_000_000


def test_a_newer_format_is_refused():
    with pytest.raises(FreshrankError, match="upgrade"):
        Assembler().add(msgspec.msgpack.encode({"type": "Unheard", "format": 2}))
