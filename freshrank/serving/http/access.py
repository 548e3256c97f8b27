"""Who may call a server: whoever has its key or, if it has none, programs on the same machine."""

import hmac
import ipaddress
import logging
import os
import secrets
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

from freshrank.config import Settings
from freshrank.events import FreshrankError
from freshrank.serving.http.errors import Refusal

log = logging.getLogger(__name__)


class Audience(Enum):
    """Whom a route is for."""

    CALLERS = auto()  # they need the key, if there is one
    PROBES = auto()  # they need no key
    VISITORS = auto()  # they need no key, and may follow a link from another site; such a route holds no data


def api_key(settings: Settings, create: bool = False) -> str | None:
    """The key from `api_key` or else `api_key_file`. With `create`, an absent file gets a random key."""
    key, path = settings.api_key.get_secret_value().strip() if settings.api_key else "", settings.api_key_file
    if not key and path:
        try:
            if create and not path.exists():
                _create_key(path)
            key = path.read_text(errors="replace").strip()
        except OSError as error:
            raise FreshrankError(f"cannot use the key file {path}: {error.strerror}") from None
        if not key:
            raise FreshrankError(f"the key file {path} is empty: put a key in it, or remove it")
    if not (key.isascii() and key.isprintable()):
        raise FreshrankError("the API key must be one line of ASCII")
    return key or None


def key_headers(key: str | None) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} if key else {}


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def check_access(key: str | None, audience: Audience, headers: Mapping[bytes, bytes]) -> None:
    if key is None:
        _refuse_web_pages(audience, headers)
    elif audience is Audience.CALLERS:
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        given = token.strip() if scheme.lower() == b"bearer" else headers.get(b"x-api-key", b"")
        if not hmac.compare_digest(given, key.encode()):
            raise Refusal(401, "missing or wrong API key", "send the header Authorization: Bearer KEY")


def _refuse_web_pages(audience: Audience, headers: Mapping[bytes, bytes]) -> None:
    # A page whose own name resolves to 127.0.0.1 is same-origin to the browser; only Host gives it away.
    host = headers.get(b"host", b"localhost").lower()
    name = host[1:].partition(b"]")[0] if host.startswith(b"[") else host.partition(b":")[0]
    if not is_loopback(name.decode("latin-1")):
        raise Refusal(403, "foreign host", "a server without an API key answers only to a loopback name")
    if audience is Audience.VISITORS and headers.get(b"sec-fetch-dest") == b"document":
        return
    own_origin = b"http://" + host
    site = headers.get(b"sec-fetch-site", b"none")
    if headers.get(b"origin", own_origin) != own_origin or site not in (b"none", b"same-origin"):
        raise Refusal(403, "foreign origin", "a server without an API key does not answer web pages")


def _create_key(path: Path) -> None:
    """Linked into place whole, so that servers which start together agree on one key."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as file, suppress(FileExistsError):
        print(secrets.token_urlsafe(32), file=file, flush=True)
        os.fsync(file.fileno())
        os.link(file.name, path)
        log.info("Wrote a new API key to %s", path)
