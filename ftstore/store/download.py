"""Downloads one large file over a line that may drop, resuming where it can prove that is right."""

import json
import logging
import os
import re
import time
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

import requests
import urllib3

from ftstore.errors import SourceError
from ftstore.io.disk import replacing, writing
from ftstore.sources import streams
from ftstore.system.progress import progress

PAUSES = (1.0, 2.0, 4.0, 8.0, 16.0)  # seconds before each new try; a try that gets further resets them
_LONGEST_WAIT = 3600  # seconds that a server may ask for
_QUIET_WAIT = 30
_BLOCK_BYTES = 1 << 20
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_NETWORK_ERRORS = (requests.RequestException, urllib3.exceptions.HTTPError)


class _TryAgain(Exception):
    """The fault may pass."""


def download(url: str, path: str) -> None:
    """Complete the file at `path`, which may hold the start of an earlier download. Raises SourceError."""
    name, failures, furthest = streams.without_secrets(url), 0, _size(path)
    while True:
        try:
            return _fetch(url, path)
        except (_TryAgain, *_NETWORK_ERRORS) as error:
            cause = str(error) if isinstance(error, _TryAgain) else streams.network_cause(error)
            if _size(path) > furthest:
                failures, furthest = 0, _size(path)
            asked = _retry_after(error)
            if asked > _QUIET_WAIT:
                cause += f", and asks for a wait of {asked:,.0f} seconds"
            if failures == len(PAUSES) or _is_lasting(error) or asked > _LONGEST_WAIT:
                advice = "; run the command again to resume" if _resumable(name, path)[0] else ""
                raise SourceError(f"{name}: cannot download: {cause}{advice}") from error
        if asked > _QUIET_WAIT:
            logging.getLogger("ftstore").warning("%s: %s", name, cause)
        time.sleep(max(PAUSES[failures], asked))
        failures += 1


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


def _is_lasting(error: Exception) -> bool:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return error.response.status_code not in _PASSING_STATUSES
    return isinstance(error, ValueError | requests.exceptions.SSLError | requests.TooManyRedirects)


def _size(path: str) -> int:
    return os.path.getsize(path) if os.path.exists(path) else 0


def _validator(response: requests.Response) -> str | None:
    """What proves that a later reply has the same bytes (RFC 9110, 13.1.5 and 8.8.2.2).

    A weak ETag does not, and rules out the date too. Nor does a date in whose second the file was sent.
    """
    if tag := response.headers.get("ETag"):
        return None if tag.startswith("W/") else tag
    modified, sent = _time(response, "Last-Modified"), _time(response, "Date")
    return response.headers["Last-Modified"] if modified and sent and modified < sent else None


def _resumable(name: str, path: str) -> tuple[int, str, int | None]:
    """The bytes to keep, with their validator and the whole file's size."""
    with suppress(OSError, ValueError), open(f"{path}.json", encoding="utf-8") as file:
        source, validator, total = json.load(file)
        if source == name and validator:
            return _size(path), validator, total
    return 0, "", None


def _fetch(url: str, path: str) -> None:
    name, note = streams.without_secrets(url), f"{path}.json"
    start, validator, total = _resumable(name, path)
    # Asking for one byte again lets the server say whether a complete file is still its current one.
    if start and start == total:
        start -= 1
    headers = {"Accept-Encoding": "identity"}
    if start:
        headers |= {"Range": f"bytes={start}-", "If-Range": validator}
    with requests.get(url, headers=headers, stream=True, timeout=streams.TIMEOUT_SECONDS) as response:
        if start and response.status_code in (206, 416):
            span = re.fullmatch(r"bytes (\d{1,20})-\d+/(\d{1,20})", response.headers.get("Content-Range", ""))
            # A server may ignore If-Range. One that obeys it need not repeat the date.
            same = validator == response.headers.get("ETag", response.headers.get("Last-Modified", validator))
            if not (span and same and int(span[1]) == start and total in (None, int(span[2]))):
                with writing(path):
                    os.unlink(path)
                raise _TryAgain("the file changed on the server during the download")
            total = int(span[2])
        else:
            response.raise_for_status()
            if response.status_code != 200:
                raise requests.HTTPError(response=response)
            start, total = 0, response.raw.length_remaining
            # Emptied before the note changes, so that a kill cannot pair old bytes with a new version.
            with writing(path), open(path, "wb"), replacing(note) as new_note:
                new_note.write(json.dumps([name, _validator(response), total]).encode())
        _receive(response, name, path, start, total)


def _receive(response: requests.Response, name: str, path: str, at: int, total: int | None) -> None:
    with writing(path), open(path, "r+b") as file, progress(os.path.basename(path), total, "B") as advance:
        file.seek(at)
        advance(at)
        # read1 hands over what has arrived, so a dropped connection loses nothing.
        while block := response.raw.read1(_BLOCK_BYTES, decode_content=False):
            at += len(block)
            if max(at, total or 0) > streams.MAX_STREAM_BYTES:
                raise SourceError(
                    f"{name}: it holds more than the limit of {streams.MAX_STREAM_BYTES:,} bytes"
                )
            file.write(block)
            advance(len(block))
    if total is not None and at < total:
        raise _TryAgain("the server closed the connection before the end of the file")
