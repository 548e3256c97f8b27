"""The dashboard's files, and the headers that confine what a browser lets them do."""

from importlib.resources import files

from starlette.responses import Response

from freshrank.serving.http.errors import Refusal

# Not from `mimetypes`, whose answers depend on the machine: a browser runs a module of one type only.
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cache-control": "no-store",
}


class Files:
    """Read once, so that no request's text ever names a path on disk."""

    def __init__(self) -> None:
        self._files = {
            file.name: (file.read_bytes(), kind)
            for file in (files("freshrank.serving.dashboard") / "static").iterdir()
            if (kind := _TYPES.get(file.name.rpartition(".")[2]))
        }

    def response(self, name: str) -> Response:
        if name not in self._files:
            raise Refusal(404, "not found", "the dashboard has no such file")
        content, kind = self._files[name]
        return Response(content, headers=_HEADERS, media_type=kind)
