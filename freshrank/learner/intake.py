"""The learner's view of the stream: records go into its own histories and come out as lessons."""

from collections.abc import Sequence

from msgspec import Struct

from freshrank.config import Settings
from freshrank.events import SKIP, Deletion, Event, UserRecord
from freshrank.learner.clock import StreamClock
from freshrank.learner.encoding import Query, request_tokens
from freshrank.learner.join import Join, Lesson, Showing
from freshrank.learner.quota import Quota
from freshrank.state.ids import stable_id
from freshrank.state.store import Store
from freshrank.state.users import Outcome, Users

# A record, and the wall-clock time at which it entered the system.
Arrival = tuple[UserRecord, float]

# A log has negatives of its own if one came within this many events.
_NEGATIVES_WITHIN = 5_000
_HEAVIEST_USER = 100.0


class Totals(Struct):
    events: int = 0  # stored in a history
    repeated: int = 0  # dropped: a known id, or from before the user's deletion
    late: int = 0  # stored, but past max_lateness and so not trained on
    over_quota: int = 0  # stored, but one of too many from its user, and so not trained on
    examples: int = 0  # showings that were scored and trained on
    skipped_steps: int = 0  # had a loss or a gradient that was not finite
    reverts: int = 0  # of weights that had collapsed
    last_negative: int = -_NEGATIVES_WITHIN
    last_skip: int = -_NEGATIVES_WITHIN


class Intake:
    def __init__(
        self, settings: Settings, store: Store, totals: Totals, showings: Sequence[Showing], quota: Quota
    ) -> None:
        self._settings, self._totals, self.quota = settings, totals, quota
        self.users, self.clock = Users(store, settings.dedupe_window), StreamClock()
        self.join = Join(settings.join_window, settings.max_pending, showings)

    @property
    def lacks_negatives(self) -> bool:
        return self._totals.events - self._totals.last_negative >= _NEGATIVES_WITHIN

    def take(self, arrivals: Sequence[Arrival], users: int) -> list[Lesson]:
        """`users` is how many the model knows."""
        lessons: list[Lesson] = []
        totals, times = self._totals, []
        earliest = self.clock.watermark - self._settings.max_lateness
        for record, arrival in arrivals:
            if self.users.apply(record, arrival) is not Outcome.STORED:
                totals.repeated += 1
            elif isinstance(record, Deletion):
                self.join.forget(record.user)
                lessons = [lesson for lesson in lessons if lesson.showing.user != record.user]
            elif isinstance(record, Event):
                totals.events += 1
                if record.time < earliest:
                    totals.late += 1
                    continue
                if not self.quota.allows(stable_id(record.user), arrival, users):
                    totals.over_quota += 1
                    continue
                times.append(record.time)
                if record.action == SKIP:
                    totals.last_skip = totals.events
                has_skips = totals.events - totals.last_skip < _NEGATIVES_WITHIN
                if lesson := self.join.add(self._showing(record, arrival), has_skips):
                    lessons.append(lesson)
                    if not lesson.showing.actions:
                        totals.last_negative = totals.events
        now = min(arrival for _, arrival in arrivals)
        self.clock.observe(times, now)
        return lessons + self.close_windows(now)

    def close_windows(self, now: float) -> list[Lesson]:
        return self.join.close(self.clock.now, now)

    def query(self, showing: Showing) -> Query:
        """The user as they were just before the showing."""
        history, time = self.users.get(showing.user).actions, showing.time
        return Query(
            stable_id(showing.user), history, showing.serial, time, time, showing.context, showing.tokens
        )

    def _showing(self, event: Event, arrival: float) -> Showing:
        showing, header = Showing.of(event, arrival), self.users.get(event.user).header
        showing.serial, showing.tokens = header.serial - 1, request_tokens(event.context, header.profile)
        if header.profile and self._settings.user_weight:
            weight = header.profile.get(self._settings.user_weight)
            if isinstance(weight, int | float):
                showing.weight = min(max(float(weight), 0.0), _HEAVIEST_USER)
        return showing
