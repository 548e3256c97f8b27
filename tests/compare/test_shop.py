from collections import Counter, defaultdict
from statistics import mean

import msgspec
import pytest

from freshrank.compare.shop import Shop, simulate
from freshrank.events import Event, FreshrankError, Item, Profile
from freshrank.parsing import parse_event, parse_item


def records_of(shop, batch=1_000):
    return [record for part in simulate(shop, batch) for record in part]


def category(event):
    return event.item.split("-")[0]


def click_rate(events):
    return mean(event.action == "click" for event in events if event.action in ("click", "skip"))


@pytest.fixture(scope="module")
def records():
    return records_of(Shop())


@pytest.fixture(scope="module")
def events(records):
    return [record for record in records if isinstance(record, Event)]


@pytest.fixture(scope="module")
def histories(events):
    by_user = defaultdict(list)
    for event in events:
        by_user[event.user].append(event)
    return list(by_user.values())


def test_the_seed_alone_decides_the_records():
    first = records_of(Shop(events=2_000))
    assert records_of(Shop(events=2_000), batch=7) == first
    assert records_of(Shop(events=2_000, seed=1))[:100] != first[:100]


@pytest.mark.parametrize(
    "shop", [Shop(), Shop(1, 1, 50), Shop(events=0), Shop(events=1), Shop(5, 30, 3_000, days=0.01)]
)
def test_records_come_in_a_usable_order_and_number(shop):
    items, users, events = set(), set(), []
    for record in records_of(shop):
        if isinstance(record, Item):
            items.add(record.item)
        elif isinstance(record, Profile):
            users.add(record.user)
        else:
            assert record.item in items and record.user in users
            events.append(record)
    times = [event.time for event in events]
    assert times == sorted(times)
    assert len(events) == len({event.id for event in events}) == shop.events
    assert len(items) == shop.items and len(users) <= shop.users


@pytest.mark.parametrize("sizes", [{"users": 0}, {"items": 0}, {"events": -1}, {"days": 0}])
def test_impossible_sizes_are_refused(sizes):
    with pytest.raises(FreshrankError):
        Shop(**sizes)


def test_records_pass_the_input_checks_unchanged(records):
    for record in records[:3_000]:
        if isinstance(record, Event):
            assert parse_event(msgspec.to_builtins(record), now=0) == record
        elif isinstance(record, Item):
            assert parse_item({"item": record.item, **record.attributes}) == record


def test_actions_form_a_funnel(events):
    counts = Counter(event.action for event in events)
    assert counts["skip"] > counts["click"] > counts["cart"] > counts["purchase"] > counts["hide"] > 0


def test_popularity_is_skewed(events):
    counts = sorted(Counter(event.item for event in events).values(), reverse=True)
    assert sum(counts[: len(counts) // 10]) > 0.3 * len(events)


def test_new_items_arrive_and_are_clicked(records, events):
    late = {record.item for record in records[len(records) // 2 :] if isinstance(record, Item)}
    assert len(late & {event.item for event in events if event.action == "click"}) > 50


def test_the_surface_changes_the_click_rate(events):
    search, email = ([e for e in events if e.context["surface"] == name] for name in ("search", "email"))
    assert click_rate(search) > click_rate(email) + 0.05


def test_age_predicts_taste(records, events):
    age = {record.user: record.attributes["age"] for record in records if isinstance(record, Profile)}
    clicks = [event for event in events if event.action == "click"]
    young, old = (
        mean(category(event) in ("shoes", "jackets", "books") for event in clicks if age[event.user] == band)
        for band in ("18-24", "50+")
    )
    assert young > 2 * old


def test_a_long_history_knows_what_the_last_50_actions_do_not(histories):
    returning, others = [], []
    for history in histories:
        clicks = defaultdict(list)
        for position, event in enumerate(history):
            earlier = clicks[category(event)]
            if position >= 150 and not (earlier and position - earlier[-1] <= 50):
                (returning if len(earlier) >= 5 else others).append(event)
            if event.action == "click":
                earlier.append(position)
    assert click_rate(returning) > 1.5 * click_rate(others)


def test_tastes_drift():
    by_user = defaultdict(list)
    for record in records_of(Shop(users=40, events=80_000)):
        if isinstance(record, Event):
            by_user[record.user].append(record)
    near = far = 0
    for history in (history for history in by_user.values() if len(history) >= 1_000):
        # 165 actions are about one round of seasons, so the seasons weigh the same in each window.
        first, second, *_, last = (
            Counter(category(event) for event in history[at : at + 165] if event.action == "click")
            for at in range(0, len(history) - 165, 165)
        )
        near += (first & second).total()
        far += (first & last).total()
    assert near > 1.1 * far
