"""floret's tables, which have hashed rows and no words: as `.floret` text, or from a spaCy pipeline."""

import codecs
import re
from collections.abc import Generator
from typing import Any

from ftstore.errors import SourceError, quoted
from ftstore.format import assemble
from ftstore.format.contents import Contents, Floret, Ngrams, Table, TextRule, Words
from ftstore.io.blobs import Blob
from ftstore.sources import vec
from ftstore.sources.base import Source, check_range
from ftstore.system.limits import MAX_FLORET_NGRAM, MAX_ROWS

# Rows, dimension, minn, maxn, hash count, seed, and the marks before and after a word.
_HEADER = re.compile(
    rb"((?:%s)?\s*)" % codecs.BOM_UTF8
    + rb"(-?\d{1,30})[ \t]+" * 6
    + rb"([^\s\d][\x80-\xbf]*)[ \t]+([^\s\d][\x80-\xbf]*)[ \t]*(?=[\r\n]|\Z)"
)
_EMPTY_NGRAMS = "minn is 0, so each word also reads the rows of the empty n-gram, as it does in spaCy"


def matches(head: bytes) -> bool:
    return _HEADER.match(head) is not None


def read(blob: Blob) -> Source:
    header = next(_HEADER.finditer(blob.head))
    rows, dim, minn, maxn, hashes, seed = map(int, header.groups()[1:7])
    check_range("the number of rows", rows, 1, MAX_ROWS)
    check_range("the dimension", dim, 1, MAX_ROWS)
    bow, eow = (mark.decode("utf-8", "surrogateescape") for mark in header.groups()[7:])
    hashing = {"minn": minn, "maxn": maxn, "hash_count": hashes, "hash_seed": seed, "bow": bow, "eow": eow}
    _hashing(hashing)  # before the rows, which take long to parse
    plain = header[1] + b"%d %d" % (rows, dim)
    text = vec.read_blocks(_with_start(blob.blocks("parsing"), header.end(), plain), blob.scratch)
    numbers = text.contents.vocabulary.words
    if text.duplicates:
        raise SourceError("two of its rows have the same number; the file is damaged")
    for place, number in enumerate(numbers.each()):
        if number != b"%d" % place:
            raise SourceError(
                f"row {place:,} is numbered {quoted(number)}; the rows must be in order, from 0"
            )
    return table_source("floret", hashing, dim, text.contents.words, text.size + header.end() - len(plain))


def _with_start(blocks: Any, size: int, start: bytes) -> Generator[bytes, None, None]:
    """`blocks`, with `start` in place of their first `size` bytes."""
    try:
        yield start
        for block in blocks:
            yield block[size:]
            size = max(0, size - len(block))
    finally:
        blocks.close()


def table_source(
    format: str,
    settings: dict[str, Any],
    dim: int,
    table: Table,
    size: int,
    examples: Words | None = None,
    lower: bool = False,
) -> Source:
    """`settings` go by spaCy's names."""
    minn, maxn, floret = _hashing(settings)
    ngrams = Ngrams(minn, maxn, table.rows, table, floret=floret._replace(examples=examples))
    # These tables are trained on text whose punctuation has been split off.
    rule = TextRule("words", lower)
    contents = Contents(dim, assemble.vocabulary(assemble.pack([]))[0], Table(()), ngrams, text=rule)
    return Source(contents, "", format, size, remarks=() if minn else (_EMPTY_NGRAMS,))


def _hashing(settings: dict[str, Any]) -> tuple[int, int, Floret]:
    def number(name: str, low: int, high: int) -> int:
        if type(value := settings.get(name)) is not int:
            raise SourceError(f"floret's {name} is missing, or is not a whole number")
        check_range(f"floret's {name}", value, low, high)
        return value

    def mark(name: str) -> str:
        value = settings.get(name)
        if not isinstance(value, str) or len(value) != 1 or "\ud800" <= value <= "\udfff":
            raise SourceError(f"floret's {name} is missing, or is not one character")
        return value

    minn = number("minn", 0, MAX_FLORET_NGRAM)
    maxn = number("maxn", minn, MAX_FLORET_NGRAM)
    floret = Floret(number("hash_count", 1, 4), number("hash_seed", 0, 2**32 - 1), mark("bow"), mark("eow"))
    return minn, maxn, floret
