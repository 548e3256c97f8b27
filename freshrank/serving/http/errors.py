"""The status and the JSON body of each way in which a request can fail."""

from freshrank.events import FreshrankError, Invalid, Unavailable

_HEADERS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}, 503: {"retry-after": "1"}}


class Refusal(Invalid):
    """A request that is refused with a status other than 400."""

    def __init__(self, status: int, reason: str, detail: str = "") -> None:
        super().__init__(reason, detail)
        self.status = status


def describe(error: FreshrankError) -> tuple[dict[str, str], int, dict[str, str] | None]:
    """The reply's body, status and headers."""
    if isinstance(error, Invalid):
        status, reason = error.status if isinstance(error, Refusal) else 400, error.reason
    else:
        status, reason = (503, "unavailable") if isinstance(error, Unavailable) else (500, "failed")
    return {"error": str(error), "reason": reason}, status, _HEADERS.get(status)
