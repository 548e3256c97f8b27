"""Impressions and their outcomes, joined into lessons.

>>> from freshrank.events import Event
>>> join = Join(window=600, capacity=10)
>>> _ = join.add(Showing.of(Event("ann", "hat", "impression", time=0), arrival=0))
>>> _ = join.add(Showing.of(Event("ann", "cap", "impression", time=0), arrival=0))
>>> _ = join.add(Showing.of(Event("ann", "hat", "click", time=5), arrival=0))
>>> [(lesson.showing.item, lesson.actions) for lesson in join.close(clock=601, now=0)]
[('hat', ['click']), ('cap', [])]
"""

import heapq
from collections import OrderedDict
from collections.abc import Iterable

from msgspec import Struct

from freshrank.config import CONTROL
from freshrank.events import HIDE, IMPRESSION, SKIP, Event
from freshrank.state.ids import context_code

_MOST_PER_PAIR = 16
_SKEW = 1.0  # seconds by which an outcome's stamp may precede its impression's


class Showing(Struct, array_like=True, gc=False, eq=False):
    """One item before one user, once. An impression starts it, or an outcome that has no impression."""

    user: str
    item: str
    time: float
    arrival: float
    request: str | None
    context: int
    actions: list[str]  # what the user did, other than skip
    has_impression: bool
    waiting: bool  # its label is not known until its window closes
    serial: int = 0
    tokens: list[int] = []
    weight: float = 1.0
    numbers: bytes = b""  # the features, and the ranker's logit, as they were when it arrived
    logit: float = 0.0
    logits: dict[str, float] = {}  # the variants'

    @classmethod
    def of(cls, event: Event, arrival: float) -> "Showing":
        actions = [] if event.action in (IMPRESSION, SKIP) else [event.action]
        shown, context = event.action == IMPRESSION, context_code(event.context)
        return cls(event.user, event.item, event.time, arrival, event.request, context, actions, shown, shown)

    @property
    def engaged(self) -> bool:
        return any(action != HIDE for action in self.actions)

    def logit_of(self, variant: str) -> float:
        """0 for a variant that started after the showing."""
        return self.logit if variant == CONTROL else self.logits.get(variant, 0.0)

    def keep_logit(self, variant: str, logit: float) -> None:
        if variant == CONTROL:
            self.logit = logit
        else:
            self.logits[variant] = logit


class Lesson(Struct, gc=False):
    """What to learn from a showing now."""

    showing: Showing
    actions: list[str] = []  # the heads that get a positive
    arrived: bool = False  # make its features and score it; otherwise use the stored features
    labelled: bool = False  # its label is final: it counts in metrics, rates and the engagement head
    pick: bool = False  # the user chose it out of the whole catalog: it teaches matching


class Join:
    def __init__(self, window: float, capacity: int, showings: Iterable[Showing] = ()) -> None:
        self._window, self._capacity = window, capacity
        self._by_arrival: OrderedDict[int, Showing] = OrderedDict()
        self._by_time: list[tuple[float, int]] = []
        self._by_user: dict[str, dict[str, list[int]]] = {}
        self._count = 0
        self.waiting = 0
        for showing in showings:
            self._keep(showing)

    def showings(self) -> list[Showing]:
        return list(self._by_arrival.values())

    def add(self, new: Showing, log_has_skips: bool = False) -> Lesson | None:
        """Take one event, as the showing that it would start. None means that it teaches nothing yet."""
        known = self._find(new)
        # Each skip is a showing, so each bare click must be one too, or clicks would be undercounted.
        again = known and not (known.has_impression or new.request) and new.actions == known.actions[:1]
        if known is None or (log_has_skips and again and new.actions):
            self._keep(new)
            direct = not new.waiting
            return Lesson(new, list(new.actions), arrived=True, labelled=direct, pick=new.engaged)
        if new.has_impression:  # a repeat, or it comes after its own outcome
            known.has_impression = True
            return None
        if not new.actions or new.actions[0] in known.actions:
            return None
        pick = new.engaged and not known.engaged
        known.actions += new.actions
        if not known.waiting:
            return Lesson(known, new.actions)
        return Lesson(new, arrived=True, pick=True) if pick else None

    def close(self, clock: float, now: float) -> list[Lesson]:
        """End the windows that have passed by the stream's `clock`, or since arrival by the wall's `now`."""
        closed = []
        while self._by_time and self._by_time[0][0] + self._window < clock:
            number = heapq.heappop(self._by_time)[1]
            if number in self._by_arrival:
                closed.append(self._drop(number))
        while self._by_arrival:
            number = next(iter(self._by_arrival))
            if (
                len(self._by_arrival) <= self._capacity
                and self._by_arrival[number].arrival + self._window >= now
            ):
                break
            closed.append(self._drop(number))
        if len(self._by_time) > 2 * len(self._by_arrival) + 1024:
            self._by_time = sorted((showing.time, number) for number, showing in self._by_arrival.items())
        return [Lesson(showing, showing.actions, labelled=True) for showing in closed if showing.waiting]

    def forget(self, user: str) -> None:
        for numbers in list(self._by_user.get(user, {}).values()):
            for number in list(numbers):
                self._drop(number)

    def _find(self, new: Showing) -> Showing | None:
        """An event's showing: that of its request, or else the last of its user and item before it."""
        numbers = self._by_user[new.user].get(new.item, ()) if new.user in self._by_user else ()
        found = None
        for number in numbers[-_MOST_PER_PAIR:]:
            known = self._by_arrival[number]
            if abs(new.time - known.time) > self._window or (
                new.engaged and not (known.waiting or known.engaged)
            ):
                continue  # out of reach, or already taught as a negative
            if new.request and known.request:
                if new.request == known.request:
                    return known
            elif new.has_impression:
                # Without a request to prove it, an impression owns only an outcome that is not earlier.
                early = not known.has_impression and known.time >= new.time - _SKEW
                found = known if early else found
            elif (new.actions or known.waiting) and (found is None or _fit(known, new) >= _fit(found, new)):
                found = known
        return found

    def _keep(self, showing: Showing) -> None:
        self._count += 1
        self.waiting += showing.waiting
        self._by_arrival[self._count] = showing
        heapq.heappush(self._by_time, (showing.time, self._count))
        self._by_user.setdefault(showing.user, {}).setdefault(showing.item, []).append(self._count)

    def _drop(self, number: int) -> Showing:
        showing = self._by_arrival.pop(number)
        self.waiting -= showing.waiting
        items = self._by_user[showing.user]
        items[showing.item].remove(number)
        if not items[showing.item]:
            del items[showing.item]
            if not items:
                del self._by_user[showing.user]
        return showing


def _fit(showing: Showing, outcome: Showing) -> tuple[bool, float]:
    """Highest for the last showing before the outcome, and failing that, for the first after it."""
    return showing.time <= outcome.time + _SKEW, -abs(outcome.time - showing.time)
