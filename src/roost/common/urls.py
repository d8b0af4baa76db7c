"""Inputs that are URLs: where they land, what may be shown of them, and how their contents are known."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from http.client import HTTPResponse

PLAIN_SCHEMES = ("http", "https", "file")  # which need no plug-in
_URL = r"(?s)([A-Za-z][A-Za-z0-9+._-]+)://(?:([^/]*|[^/:[]*:(?!\d*/)[^@]*)@)?([^?#]*)(?:\?([^#]*))?"
# Parts of a query that grant access, and don't choose the contents. New ones rerun nothing.
_GRANTS = r"(?i)x-(amz|goog)-.*|.*token|authz|(api_?|awsaccess)key(id)?|sig(nature)?|expires|s[etpvr]"
_TIMEOUT = 60.0


class Url(NamedTuple):
    scheme: str
    credentials: str
    place: str  # its host and path
    query: str

    @property
    def shown(self) -> str:
        """All that may appear in a message, or be stored for good."""
        return f"{self.scheme}://{self.place}"

    @property
    def file_name(self) -> str:
        """Empty if it names no file."""
        name = self.place.rpartition("/")[2] if "/" in self.place else ""
        return "" if name in (".", "..") else name

    def masked(self, text: str) -> str:
        """Another program's words about it, without its credentials or its query."""
        from urllib.parse import unquote

        values = [part.partition("=")[2] for part in self.query.split("&")]
        parts = [self.query, self.credentials, self.credentials.partition(":")[2], *(v for v in values if len(v) > 3)]
        for part in sorted({*parts, *map(unquote, parts)} - {""}, key=len, reverse=True):
            text = text.replace(part, "...")
        return re.sub(r"(://\S*?)\?\S+", r"\1", text)  # it may have been sent on to another


class Version(NamedTuple):
    size: int | None = None
    mark: str = ""  # changes when the contents do; empty if the server gives nothing of the kind


def url_in(text: str) -> Url | None:
    found = re.match(_URL, text) if "://" in text else None
    return Url(found[1].lower(), found[2] or "", found[3], found[4] or "") if found else None


def shown(text: str) -> str:
    """An input as it may be shown, whether it is a URL or a path."""
    url = url_in(text)
    return url.shown if url else text


def shown_within(text: str) -> str:
    """The same for every URL in a command or a message."""
    return re.sub(r"[A-Za-z][\w+.-]+://[^\s'\"]+", lambda found: shown(found[0]), text) if "://" in text else text


def digest_of_url(url: Url, version: Version) -> str:
    import hashlib

    choosing = [part for part in url.query.split("&") if not re.fullmatch(_GRANTS, part.partition("=")[0])]
    text = "\0".join([url.shown, "&".join(filter(None, choosing)), version.mark])
    return "@" + hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()


def version_of(url: Url) -> Version:
    """Raises OSError. It asks as a download would, since a signed URL is good for only one kind of request."""
    if url.scheme not in PLAIN_SCHEMES:
        return Version()
    with _opened(url) as response:
        tag, date, size = response.headers.get("ETag"), response.headers.get("Last-Modified"), _length_of(response)
    return Version(size, tag or (f"{size} {date}" if date and size is not None else ""))


def download(url: Url, path: str) -> None:
    """For a scheme that Python reads itself. Raises OSError, with a message that is safe to show."""
    import http.client
    import shutil

    try:
        with _opened(url) as response, open(path, "wb") as file:
            shutil.copyfileobj(response, file)
            if (length := _length_of(response)) not in (None, file.tell()):
                raise OSError(f"{file.tell()} bytes came, not {length}")
    except http.client.HTTPException as error:
        raise OSError(repr(error)) from None


def _length_of(response: HTTPResponse) -> int | None:
    length = response.headers.get("Content-Length", "")
    return int(length) if length.isdecimal() else None


def _opened(url: Url) -> HTTPResponse:
    """Raises OSError, with a message that is safe to show."""
    import base64
    import http.client
    import urllib.request
    from urllib.parse import quote, unquote

    address = quote(url.shown + (f"?{url.query}" if url.query else ""), safe="%/:=&?~+!$,;'@()*[]")
    try:
        request = urllib.request.Request(address)
        if url.credentials:
            login = base64.b64encode(unquote(url.credentials).encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {login}")
        response: HTTPResponse = urllib.request.urlopen(request, timeout=_TIMEOUT)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise OSError(url.masked(str(error))) from None
    return response
