"""Small logs whose truth is known."""

from random import Random

from freshrank.compare.source import prepare
from freshrank.events import Event, Item

START, STEP = 1_700_006_400, 60
ITEMS = [Item(f"i{n}", {"category": f"c{n % 4}"}) for n in range(40)]


def moods(count=2400, users=24):
    """A user engages with everything for a while, then with nothing: only the latest actions tell which."""
    random, keen, events = Random(0), {}, []
    for n in range(count):
        user = f"u{random.randrange(users)}"
        keen[user] = keen.get(user, False) ^ (random.random() < 0.12)
        events.append(
            Event(user, random.choice(ITEMS).item, "click" if keen[user] else "skip", START + STEP * n)
        )
    return events


def with_impressions(events):
    """Each event as an impression, and a click that comes batches later."""
    shown = [Event(e.user, e.item, "impression", START + n) for n, e in enumerate(events)]
    clicks = [
        Event(e.user, e.item, "click", START + n + 150) for n, e in enumerate(events) if e.action == "click"
    ]
    return sorted(shown + clicks, key=lambda event: event.time)


def source_of(folder, events, items=ITEMS, name="test log", **options):
    return prepare([items, events], folder / "records", name, **options)
