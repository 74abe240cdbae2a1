"""Paragraphs of The Debian Administrator's Handbook: real text in 26 languages."""

import html
import re
from collections.abc import Iterator
from typing import NamedTuple

from tools.benchmarks.models import HANDBOOK


class Paragraph(NamedTuple):
    language: str
    chapter: str
    text: str


def paragraphs() -> Iterator[Paragraph]:
    """Each distinct paragraph once, so that those left untranslated count as English only."""
    seen = set()
    for folder in sorted(HANDBOOK.iterdir(), key=lambda folder: (folder.name != "en-US", folder.name)):
        for page in sorted(folder.glob("*.html")):
            source = page.read_text("utf-8")
            number = re.search(r"<title[^>]*>[^<0-9]*([0-9]+)", source)
            for text in _texts(source):
                if number and len(text) >= 20 and text not in seen:
                    seen.add(text)
                    yield Paragraph(folder.name, number[1], text)


def by_language() -> dict[str, list[str]]:
    texts: dict[str, list[str]] = {}
    for paragraph in paragraphs():
        texts.setdefault(paragraph.language, []).append(paragraph.text)
    return texts


def translations(language: str) -> list[tuple[str, str]]:
    """Each translated paragraph with its English original."""
    found = []
    for page in sorted((HANDBOOK / "en-US").glob("*.html")):
        ours, english = (_texts(path.read_text("utf-8")) for path in (HANDBOOK / language / page.name, page))
        if len(ours) == len(english):
            found += [pair for pair in zip(ours, english, strict=True) if pair[0] != pair[1]]
    return found


def _texts(source: str) -> list[str]:
    found = re.findall(r'<div class="para">(.*?)</div>', source, re.DOTALL)
    return [" ".join(html.unescape(re.sub("<[^>]*>", "", markup)).split()) for markup in found]
