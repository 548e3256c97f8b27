import pytest
from hypothesis import given
from hypothesis import strategies as st

from freshrank.events import Event
from freshrank.learner.clock import StreamClock
from freshrank.learner.join import Join, Showing

WINDOW = 600


def event(action, time, request=None, user="ann", item="hat", arrival=0):
    return Showing.of(Event(user, item, action, time, request=request), arrival)


def lessons_of(*events):
    join = Join(WINDOW, capacity=1000)
    return [lesson for one in events if (lesson := join.add(one))] + join.close(clock=1e9, now=0)


def labels(lessons):
    """Each final example, as the time of its showing and whether it was engaged with."""
    return sorted((lesson.showing.time, lesson.showing.engaged) for lesson in lessons if lesson.labelled)


CASES = {
    "by request": (
        [("impression", 0, "a"), ("impression", 10, "b"), ("click", 20, "a")],
        [(0, True), (10, False)],
    ),
    "by user and item, to the latest": (
        [("impression", 0), ("impression", 10), ("click", 20)],
        [(0, False), (10, True)],
    ),
    "not to an impression that came after the click": (
        [("impression", 0), ("impression", 100), ("click", 5)],
        [(0, True), (100, False)],
    ),
    "a request on one side only": ([("impression", 0, "a"), ("click", 5)], [(0, True)]),
    "another request": ([("impression", 0, "a"), ("click", 5, "b")], [(0, False), (5, True)]),
    "another user": ([("impression", 0, "a"), ("click", 5, "a", "bob")], [(0, False), (5, True)]),
    "another item": ([("impression", 0, "a"), ("click", 5, "a", "ann", "cap")], [(0, False), (5, True)]),
    "no outcome": ([("impression", 0)], [(0, False)]),
    "an explicit skip": ([("impression", 0), ("skip", 5)], [(0, False)]),
    "a skip and then a click": ([("impression", 0), ("skip", 5), ("click", 9)], [(0, True)]),
    "a hide": ([("impression", 0), ("hide", 5)], [(0, False)]),
    "an early click, by request": ([("click", 5, "a"), ("impression", 0, "a")], [(5, True)]),
    "an early click, by user and item": ([("click", 5), ("impression", 0)], [(5, True)]),
    "shown again after a click": ([("click", 5), ("impression", 60)], [(5, True), (60, False)]),
    "a late click": ([("impression", 0, "a"), ("click", WINDOW + 1, "a")], [(0, False), (WINDOW + 1, True)]),
    "a repeated click": ([("impression", 0, "a"), ("click", 5, "a"), ("click", 6, "a")], [(0, True)]),
    "a repeated impression": ([("impression", 0, "a"), ("impression", 1, "a")], [(0, False)]),
    "no impression": ([("click", 5)], [(5, True)]),
    "no impression, repeated": ([("click", 5), ("click", 6)], [(5, True)]),
}


@pytest.mark.parametrize(("events", "expected"), CASES.values(), ids=CASES)
def test_each_showing_is_labelled_once_and_each_engagement_is_one_pick(events, expected):
    lessons = lessons_of(*(event(*fields) for fields in events))
    assert labels(lessons) == expected
    assert sum(lesson.pick for lesson in lessons) == sum(engaged for _, engaged in expected)


@given(st.permutations([("impression", 0), ("impression", 0), ("click", 5), ("click", 6), ("cart", 9)]))
def test_a_request_teaches_the_same_in_any_order_of_arrival(events):
    lessons = lessons_of(*(event(action, time, "a") for action, time in events))
    assert [engaged for _, engaged in labels(lessons)] == [True]
    assert sorted(action for lesson in lessons for action in lesson.actions) == ["cart", "click"]
    assert sum(lesson.pick for lesson in lessons) == 1


@pytest.mark.parametrize("passed", [{"clock": WINDOW + 1, "now": 0}, {"clock": 0, "now": WINDOW + 1}])
def test_a_window_closes_by_the_stream_or_by_the_wall(passed):
    join = Join(WINDOW, capacity=10)
    join.add(event("impression", 0))
    assert join.close(clock=WINDOW, now=WINDOW) == [] and join.waiting == 1
    assert labels(join.close(**passed)) == [(0, False)]
    assert join.close(**passed) == [] and join.waiting == 0


@pytest.mark.parametrize(
    ("events", "showings"),
    [
        ([("click", 0), ("like", 0), ("click", 5), ("like", 5)], 2),
        ([("click", 0, "a"), ("click", 5, "a")], 1),
        ([("impression", 0), ("click", 1), ("click", 5)], 1),
    ],
)
def test_beside_skips_only_a_bare_click_is_a_showing_each_time(events, showings):
    join = Join(WINDOW, capacity=1000)
    lessons = [lesson for one in events if (lesson := join.add(event(*one), log_has_skips=True))]
    assert [engaged for _, engaged in labels(lessons + join.close(clock=1e9, now=0))] == [True] * showings


def test_at_capacity_the_oldest_impressions_close_early():
    join = Join(WINDOW, capacity=3)
    for time in range(5):
        join.add(event("impression", time, item=f"i{time}"))
    assert labels(join.close(clock=0, now=0)) == [(0, False), (1, False)]


def test_a_deleted_users_impressions_teach_nothing():
    join = Join(WINDOW, capacity=10)
    join.add(event("impression", 0))
    join.add(event("impression", 1, user="bob"))
    join.forget("ann")
    assert labels(join.close(clock=1e9, now=0)) == [(1, False)]


@pytest.mark.parametrize("before", [0, 1, 2, 10, 1000])
def test_one_far_future_time_does_not_move_the_clock(before):
    clock = StreamClock()
    clock.observe([*range(before), 9e10], arrival=9e10)
    assert max(clock.now, clock.watermark) <= before


def test_a_producer_that_runs_ahead_makes_no_honest_event_late():
    clock = StreamClock()
    clock.observe([9e10] * 1000, arrival=50)
    clock.observe([60] * 1000, arrival=60)
    assert clock.now == clock.watermark == 60
