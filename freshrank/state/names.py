"""The limit on action and attribute names, so that stray ids among them cannot crowd out the rest."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from freshrank.events import (
    CLICK,
    HIDE,
    IMPRESSION,
    MAX_ACTION_NAMES,
    MAX_ATTRIBUTE_NAMES,
    SKIP,
    Event,
    Item,
    Profile,
    Record,
)
from freshrank.state.store import Store, named

_KEY = named("names")
_BUILT_IN = CLICK, SKIP, HIDE, IMPRESSION
_DAY = 86_400
_IDLE_DAYS = 7  # after which a name may lose its place


class Names:
    """For each kind of name, the day on which each was last used."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._used: dict[str, dict[str, int]] = store.read(_KEY, dict[str, dict[str, int]]) or {}

    def screen(self, records: Sequence[Record], now: float) -> dict[int, str]:
        """The index of each record to refuse, and why."""
        found: dict[str, list[str]] = defaultdict(list)
        for record in records:
            for kind, names in _names(record):
                found[kind] += names
        unplaced = {
            kind: self._place(kind, Counter(names), int(now // _DAY)) for kind, names in found.items()
        }
        if not any(unplaced.values()):
            return {}
        return {
            index: f"too many {kind} names"
            for index, record in enumerate(records)
            for kind, names in _names(record)
            if not unplaced[kind].isdisjoint(names)
        }

    def _place(self, kind: str, names: Counter[str], today: int) -> set[str]:
        """Returns the names that found no place. If not all fit, those that came only once get none."""
        limit, always = (MAX_ACTION_NAMES, _BUILT_IN) if kind == "action" else (MAX_ATTRIBUTE_NAMES, ())
        before = self._used.get(kind, {})
        if all(before.get(name) == today for name in names):
            return set()
        used = before | dict.fromkeys([*always, *(names.keys() & before.keys())], today)
        placed = new = [name for name, _ in names.most_common() if name not in used]
        if len(used) + len(new) > limit:
            used = {name: day for name, day in used.items() if today - day <= _IDLE_DAYS}
        if len(used) + len(new) > limit:
            placed = [name for name in new if names[name] > 1][: limit - len(used)]
        self._used[kind] = used | dict.fromkeys(placed, today)
        self._store.write(_KEY, self._used)
        return set(new).difference(placed)


def _names(record: Record) -> tuple[tuple[str, Iterable[str]], ...]:
    if isinstance(record, Event):
        action = "action", (record.action,)
        return (action, ("context", record.context)) if record.context else (action,)
    if isinstance(record, Item):
        return (("item attribute", record.attributes),)
    return (("user attribute", record.attributes),) if isinstance(record, Profile) else ()
