"""Paragraphs of The Debian Administrator's Handbook: real text in 26 languages."""

import html
import re
from collections.abc import Iterator
from typing import NamedTuple

import models


class Paragraph(NamedTuple):
    language: str
    chapter: str
    text: str


def paragraphs() -> Iterator[Paragraph]:
    """Each distinct paragraph once, so that those left untranslated count as English only."""
    root = models.HANDBOOK / "usr/share/doc/debian-handbook/html"
    seen = set()
    for folder in sorted(root.iterdir(), key=lambda folder: (folder.name != "en-US", folder.name)):
        for page in sorted(folder.glob("*.html")):
            source = page.read_text("utf-8")
            number = re.search(r"<title[^>]*>[^<0-9]*([0-9]+)", source)
            for markup in re.findall(r'<div class="para">(.*?)</div>', source, re.DOTALL) if number else ():
                text = " ".join(html.unescape(re.sub("<[^>]*>", "", markup)).split())
                if number and len(text) >= 20 and text not in seen:
                    seen.add(text)
                    yield Paragraph(folder.name, number[1], text)
