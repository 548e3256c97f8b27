"""Keeps one user's flood of events from becoming everyone's trends, or holding up their learning."""

from msgspec import Struct

MOST_OF_A_USER = 4096
_ROUND_EVENTS, _ROUND_SECONDS = 100_000, 3600


class Quota(Struct):
    """Each user may teach MOST_OF_A_USER events in a round. Only events that are taught move a round on."""

    began: float = 0.0
    total: int = 0
    taught: dict[int, int] = {}

    def allows(self, user: int, arrival: float, users: int) -> bool:
        """With few `users` in all, each is rightly a large part of the stream, so rounds are short."""
        length = min(_ROUND_EVENTS, MOST_OF_A_USER * users // 2)
        if self.total >= length or arrival - self.began >= _ROUND_SECONDS:
            self.began, self.total, self.taught = arrival, 0, {}
        count = self.taught.get(user, 0)
        if count >= MOST_OF_A_USER:
            return False
        self.taught[user], self.total = count + 1, self.total + 1
        return True
