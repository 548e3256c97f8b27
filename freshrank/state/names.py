"""The limit on action and attribute names, so that stray ids among them cannot crowd out the rest."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from freshrank.events import MAX_ACTION_NAMES, MAX_ATTRIBUTE_NAMES, Event, Item, Profile, Record
from freshrank.state.store import Store, named

_KEY = named("names")
_DAY = 86_400
_IDLE_DAYS = 7  # after which a name may lose its place


class Names:
    """For each kind of name, the day on which each was last used."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._used: dict[str, dict[str, int]] = store.read(_KEY, dict[str, dict[str, int]]) or {}

    def screen(self, records: Sequence[Record], now: float) -> dict[int, str]:
        """The index of each record to refuse, and why. The new names of a call all get a place, or none."""
        found: dict[str, set[str]] = defaultdict(set)
        for record in records:
            for kind, names in _names(record):
                found[kind].update(names)
        unplaced = {kind: self._place(kind, names, int(now // _DAY)) for kind, names in found.items()}
        if not any(unplaced.values()):
            return {}
        return {
            index: f"too many {kind} names"
            for index, record in enumerate(records)
            for kind, names in _names(record)
            if not unplaced[kind].isdisjoint(names)
        }

    def _place(self, kind: str, names: set[str], today: int) -> set[str]:
        """Returns the names that found no place."""
        limit, before = (
            MAX_ACTION_NAMES if kind == "action" else MAX_ATTRIBUTE_NAMES,
            self._used.get(kind, {}),
        )
        if all(before.get(name) == today for name in names):
            return set()
        used, new = before | dict.fromkeys(names & before.keys(), today), names - before.keys()
        if len(used) + len(new) > limit:
            used = {name: day for name, day in used.items() if today - day <= _IDLE_DAYS}
        fits = len(used) + len(new) <= limit
        self._used[kind] = used | dict.fromkeys(new if fits else (), today)
        self._store.write(_KEY, self._used)
        return set() if fits else new


def _names(record: Record) -> tuple[tuple[str, Iterable[str]], ...]:
    if isinstance(record, Event):
        action = "action", (record.action,)
        return (action, ("context", record.context)) if record.context else (action,)
    if isinstance(record, Item):
        return (("item attribute", record.attributes),)
    return (("user attribute", record.attributes),) if isinstance(record, Profile) else ()
