"""The options of a build, and the checks that need no source."""

import re
from fractions import Fraction
from numbers import Integral
from typing import NamedTuple

from ftstore.errors import OptionError
from ftstore.io.disk import StrPath
from ftstore.model.rules import NAMES

CODECS = ("float32", "float16", "int8", "pq")
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_UNITS |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


def parse_size(size: str | int | float) -> int:
    """Bytes, from a number or a text such as "28MB". MB is 10**6 bytes; MiB is 2**20."""
    text = f"{size:f}" if isinstance(size, float) else str(size)
    match = re.fullmatch(r"\s*([0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})\s*([kmgt]i?)?b?\s*", text.lower())
    if match is None or (value := int(Fraction(match[1]) * _UNITS[match[2] or ""])) < 1:
        raise OptionError(f"size must be a positive amount such as 28MB or 1.5GB, not {size!r}")
    return value


def format_size(size: int) -> str:
    for unit, scale in [("GB", 10**9), ("MB", 10**6), ("KB", 10**3)]:
        if size >= scale:
            return f"{size / scale:.{1 if size >= 10 * scale else 2}f} {unit}"
    return f"{size} B"


class Options(NamedTuple):
    size: str | int | None = None
    codec: str | None = None
    code_bytes: int | None = None
    min_words: int | str | None = None
    max_words: int | None = None
    max_ngrams: int | None = None
    buckets: int | None = None
    dim: int | None = None
    basis: StrPath | None = None
    corpus: StrPath | None = None
    vocab: StrPath | None = None
    index: bool | None = None  # type: ignore[assignment]
    member: str | None = None
    tokenizer: str | None = None
    lower: bool | None = None
    threads: int | None = None

    @property
    def budget(self) -> int | None:
        return None if self.size is None else parse_size(self.size)

    @property
    def prunes(self) -> bool:
        return self.max_words is not None or self.max_ngrams is not None

    @property
    def reshapes(self) -> bool:
        return self.buckets is not None or self.dim is not None or self.basis is not None

    def checked(self) -> "Options":
        """These options with what they imply filled in; raises OptionError."""
        for name in ("code_bytes", "min_words", "max_words", "max_ngrams", "buckets", "dim", "threads"):
            value, least = getattr(self, name), 0 if name in ("min_words", "max_ngrams") else 1
            if value is None or (name == "min_words" and value == "all"):
                continue
            if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
                also = ", or 'all'" if name == "min_words" else ""
                raise OptionError(f"{name} must be a whole number of at least {least}{also}, not {value!r}")
        for name, allowed in [("codec", CODECS), ("tokenizer", NAMES)]:
            if getattr(self, name) not in (None, *allowed):
                raise OptionError(f"{name} must be one of {', '.join(allowed)}, not {getattr(self, name)!r}")
        for name in ("index", "lower"):
            if getattr(self, name) not in (None, True, False):
                raise OptionError(f"{name} must be True or False, not {getattr(self, name)!r}")
        if self.corpus == "-":
            raise OptionError("corpus must be a file, not standard input: it is read more than once")
        floor, ceiling = self.min_words, self.max_words
        for contradictory, reason in [
            (self.code_bytes and self.codec not in (None, "pq"), f"code_bytes is for pq, not {self.codec}"),
            (floor == "all" and ceiling, "min_words='all' keeps every word, but max_words drops some"),
            (
                floor not in (None, "all") and ceiling and int(floor or 0) > ceiling,
                "min_words exceeds max_words",
            ),
            (
                self.vocab is not None and (ceiling or floor not in (None, "all")),
                "vocab lists the words to keep, so min_words and max_words do not apply",
            ),
            (
                self.buckets and self.max_ngrams == 0,
                "buckets rehashes the n-grams, but max_ngrams=0 keeps none",
            ),
            (self.code_bytes and self.dim and self.code_bytes > self.dim, "code_bytes exceeds dim"),
        ]:
            if contradictory:
                raise OptionError(f"options contradict each other: {reason}")
        return self._replace(size=self.budget, codec="pq" if self.code_bytes else self.codec)
