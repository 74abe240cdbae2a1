"""Fills a store with fastText's published Common Crawl models."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from ftstore.builder.options import Options
from ftstore.errors import OptionError, SourceError
from ftstore.io.urls import is_url, without_secrets
from ftstore.store.maps import check_repeatable
from ftstore.store.store import Store
from ftstore.store.workspace import Workspace

if TYPE_CHECKING:
    from ftstore.builder.report import Report
    from ftstore.store.transaction import Choice

OFFICIAL_URL = "https://dl.fbaipublicfiles.com/fasttext/vectors-crawl"


def check(languages: Iterable[str], base_url: str, options: dict[str, Any]) -> None:
    """Refuse now what would otherwise fail after gigabytes of download."""
    for language in languages:
        if not re.fullmatch(r"[a-z]{2,3}", language):
            raise OptionError(f"{language!r} is not one of fastText's language codes, such as de or ceb")
    try:
        valid = is_url(base_url) and bool(urlsplit(base_url).hostname)
    except ValueError:
        valid = False
    if not valid:
        raise OptionError(
            f"the base URL must be http:// or https:// and a host, not {without_secrets(base_url)!r}"
        )
    checked = Options(**options).checked()
    for path in (checked.corpus, checked.vocab):
        if path is not None and not os.path.isfile(path):
            raise SourceError(f"{os.fspath(path)}: there is no such file")


def pull(
    store: Store,
    languages: Iterable[str],
    base_url: str,
    options: dict[str, Any],
    own_words: "Choice" = None,
    force: bool = False,
) -> Iterator[tuple[str, "Report | None"]]:
    """Download, build and commit each language in turn. One that is already there gets no report."""
    parts = urlsplit(base_url)
    settings = Options(**options).checked()._replace(threads=None)._asdict()
    described = json.dumps({key: value for key, value in settings.items() if value is not None}, default=str)
    plan: dict[str, tuple[str, str] | None] = {}
    entries = {entry.name: entry for entry in store.entries()}
    with store.transaction() as trial:
        for language in languages:
            url = parts._replace(path=f"{parts.path.rstrip('/')}/cc.{language}.300.bin.gz").geturl()
            origin, entry = f"{without_secrets(url)} {described}", entries.get(language)
            plan[language] = (url, origin) if force or entry is None or entry.origin != origin else None
            if plan[language]:
                trial.check_add(language, own_words)
            if entry is not None and entry.origin != origin:
                _check_maps(store, language)
    # Only after the origin is settled: a change of default must not fetch gigabytes again.
    options = options | {"tokenizer": options.get("tokenizer") or "auto"}
    for language, job in plan.items():
        yield language, None if job is None else _pull_one(store, language, *job, options, own_words)


def _check_maps(store: Store, language: str) -> None:
    """A map that cannot be learnt again would stop the commit, after the download and the build."""
    for alignment in store.alignments():
        if not alignment.stale and language in (alignment.name, alignment.pivot):
            check_repeatable(alignment, store.folder)


def _pull_one(
    store: Store, language: str, url: str, origin: str, options: dict[str, Any], own_words: "Choice"
) -> "Report | None":
    from ftstore.io.download import download

    work = Workspace(store.folder, f"pull-{language}")
    path, keep = os.path.join(work.path, f"cc.{language}.300.bin.gz"), True
    try:
        download(url, path)
        try:
            with store.transaction() as changes:
                report = changes.add_with_origin(language, path, own_words, options, origin)
        except SourceError as error:
            if not str(error).startswith(path):
                raise
            # The bytes themselves are bad, so there is nothing to resume.
            keep = False
            raise SourceError(without_secrets(url) + str(error).removeprefix(path)) from error
        keep = False
        return report
    finally:
        work.release(keep=keep and os.path.exists(path) and os.path.getsize(path) > 0)
