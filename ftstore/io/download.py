"""Downloads one large file over a line that may drop, resuming where it can prove that is right.

It uses requests, which handles proxies, redirects, credentials and certificates together.
"""

import json
import logging
import os
import re
import socket
import time
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import IO

import numpy as np

from ftstore.errors import MissingExtraError, SourceError
from ftstore.io.compression import check_size
from ftstore.io.disk import replacing, writing
from ftstore.io.faults import naming
from ftstore.io.scratch import Scratch
from ftstore.io.urls import without_secrets
from ftstore.system.progress import progress

try:
    import requests
    import urllib3
except ModuleNotFoundError:
    raise MissingExtraError.left_out("downloading", "requests") from None

PAUSES = (1.0, 2.0, 4.0, 8.0, 16.0)  # seconds before each new try; a try that gets further resets them
TIMEOUT_SECONDS = 60
_LONGEST_WAIT = 3600  # seconds that a server may ask for
_QUIET_WAIT = 30
_BLOCK_BYTES = 1 << 20
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_CLOSED_EARLY = "the server closed the connection before the end of the file"


def download(url: str, path: str) -> None:
    """Complete the file at `path`, which may hold the start of an earlier download. Raises SourceError."""
    with naming(without_secrets(url)), writing(path), open(path, "ab") as file:
        _Transfer(url, file, path, f"{path}.json").finish()


def download_to_scratch(url: str, scratch: Scratch) -> np.ndarray:
    """The file has no name, so it is resumed within this call only."""
    return scratch.filled(lambda file: _Transfer(url, file, scratch.folder).finish())


class _Transfer:
    """Adds to the end of `file`, which lies at `place`. `note` tells later runs which version it holds."""

    def __init__(self, url: str, file: IO[bytes], place: str, note: str = "") -> None:
        self.url, self.name, self.file, self.place, self.note = url, without_secrets(url), file, place, note
        self.validator: str | None = None
        self.total: int | None = None
        self.answered = False
        with suppress(OSError, ValueError), open(note, encoding="utf-8") as noted:
            source, validator, total = json.load(noted)
            if source == self.name:
                self.validator, self.total = validator, total

    def finish(self) -> None:
        failures, furthest = 0, self.file.tell()
        while True:
            try:
                return self._fetch()
            except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
                cause, asked = _cause(error), _retry_after(error)
                if self.file.tell() > furthest:
                    failures, furthest = 0, self.file.tell()
                if asked > _QUIET_WAIT:
                    cause += f", and asks for a wait of {asked:,.0f} seconds"
                if failures == len(PAUSES) or self._is_lasting(error) or asked > _LONGEST_WAIT:
                    resumable = self.note and self.validator and self.file.tell()
                    advice = "; run the command again to resume" if resumable else ""
                    raise SourceError(f"cannot download: {cause}{advice}") from error
            if asked > _QUIET_WAIT:
                logging.getLogger("ftstore").warning("%s: %s", self.name, cause)
            time.sleep(max(PAUSES[failures], asked))
            failures += 1

    def _is_lasting(self, error: Exception) -> bool:
        if isinstance(error, requests.HTTPError) and error.response is not None:
            return error.response.status_code not in _PASSING_STATUSES
        if isinstance(_root(error), socket.gaierror | ConnectionRefusedError):
            return not (self.answered or self.note)  # a mistyped address should fail at once
        return isinstance(error, ValueError | requests.exceptions.SSLError | requests.TooManyRedirects)

    def _fetch(self) -> None:
        start = self.file.tell() if self.validator else 0
        # Asking for one byte again lets the server say whether a complete file is still its current one.
        if start and start == self.total:
            start -= 1
        headers = {"Accept-Encoding": "identity"}
        if start and self.validator:
            headers |= {"Range": f"bytes={start}-", "If-Range": self.validator}
        with requests.get(self.url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
            self.answered = True
            if start and response.status_code in (206, 416):
                self._resume(response, start)
            elif response.status_code == 200:
                self._begin(response)
            else:
                raise requests.HTTPError(response=response)
            self._receive(response)

    def _resume(self, response: requests.Response, start: int) -> None:
        header = response.headers.get
        span = re.fullmatch(r"bytes (\d{1,20})-\d+/(\d{1,20})", header("Content-Range", ""))
        # A server may ignore If-Range. One that obeys it need not repeat the date.
        same = self.validator == header("ETag", header("Last-Modified", self.validator))
        if not (span and same and int(span[1]) == start and self.total in (None, int(span[2]))):
            self._cut(0)
            raise ConnectionError("the file changed on the server during the download")
        self._cut(start)
        self.total = int(span[2])

    def _begin(self, response: requests.Response) -> None:
        # Emptied before the note changes, so that a kill cannot pair old bytes with a new version.
        self._cut(0)
        self.validator, self.total = _validator(response), response.raw.length_remaining
        if self.note:
            with replacing(self.note) as note:
                note.write(json.dumps([self.name, self.validator, self.total]).encode())

    def _cut(self, size: int) -> None:
        with writing(self.place):
            self.file.truncate(self.file.seek(size))

    def _receive(self, response: requests.Response) -> None:
        label = os.path.basename(self.name)
        with writing(self.place), progress(label, self.total, "B") as advance:
            advance(self.file.tell())
            # read1 hands over what has arrived, so a dropped connection loses nothing.
            while block := response.raw.read1(_BLOCK_BYTES, decode_content=False):
                check_size(max(self.file.tell() + len(block), self.total or 0))
                advance(self.file.write(block))
        if self.total is not None and self.file.tell() < self.total:
            raise ConnectionError(_CLOSED_EARLY)


def _validator(response: requests.Response) -> str | None:
    """What proves that a later reply has the same bytes (RFC 9110, 13.1.5 and 8.8.2.2).

    A weak ETag does not, and rules out the date too. Nor does a date in whose second the file was sent.
    """
    if tag := response.headers.get("ETag"):
        return None if tag.startswith("W/") else tag
    modified, sent = _time(response, "Last-Modified"), _time(response, "Date")
    return response.headers["Last-Modified"] if modified and sent and modified < sent else None


def _retry_after(error: Exception) -> float:
    """The seconds that the server has asked for, as a number or as a date on its own clock."""
    if not isinstance(error, requests.HTTPError) or error.response is None:
        return 0
    if (value := error.response.headers.get("Retry-After", "").strip()).isdecimal():
        return float(value[:20])
    until = _time(error.response, "Retry-After")
    return 0 if until is None else until - (_time(error.response, "Date") or time.time())


def _time(response: requests.Response, header: str) -> int | None:
    with suppress(ValueError, OverflowError):
        if parts := parsedate_tz(response.headers.get(header, "")):
            return mktime_tz(parts)
    return None


def _root(error: BaseException) -> BaseException:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return error


def _cause(error: Exception) -> str:
    """The root of the error; the messages around it are long and repeat the URL's secrets."""
    if (response := getattr(error, "response", None)) is not None:
        return f"the server answered {response.status_code} {response.reason}"
    root = _root(error)
    if type(root).__name__ == "IncompleteRead":
        return _CLOSED_EARLY
    if isinstance(root, ValueError) and not isinstance(root, OSError):
        return "the URL is not valid"
    return getattr(root, "strerror", None) or re.sub(r"https?://\S+", "the URL", " ".join(str(root).split()))
