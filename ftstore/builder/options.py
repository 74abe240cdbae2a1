"""The one list of a build's options. Its keywords, flags and checks come from here; hints.py types them."""

import inspect
import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from numbers import Integral
from typing import Annotated, Any, NamedTuple, TypeVar, get_args

from ftstore.builder.hints import BuildOptions, CodecName, Size
from ftstore.errors import OptionError
from ftstore.io.disk import StrPath
from ftstore.model.rules import NAMES, POOLINGS

F = TypeVar("F", bound=Callable[..., Any])
CODECS: tuple[CodecName, ...] = get_args(CodecName)
SWITCH = (True, False)
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_UNITS |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


def parse_size(size: Size) -> int:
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


class Flag(NamedTuple):
    """How the command line shows an option, and the values that it takes."""

    help: str
    metavar: str | None = None
    least: int | None = None  # it is a whole number of at least this, or else one of `choices`
    choices: tuple[Any, ...] = ()

    def check(self, name: str, value: Any) -> None:
        if self.least is not None:
            whole = isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= self.least
            wanted = f"a whole number of at least {self.least}" + "".join(f", or {c!r}" for c in self.choices)
        else:
            whole = not self.choices
            wanted = "True or False" if self.choices == SWITCH else f"one of {', '.join(self.choices)}"
        if not (value is None or whole or value in self.choices):
            raise OptionError(f"{name} must be {wanted}, not {value!r}")


class Options(NamedTuple):
    size: Annotated[Size | None, Flag("the most that the file may take, such as 28MB")] = None
    codec: Annotated[str | None, Flag("one codec for every row; float32 is lossless", choices=CODECS)] = None
    code_bytes: Annotated[int | None, Flag("bytes in each product-quantized row", "N", 1)] = None
    min_words: Annotated[int | str | None, Flag("keep at least this many words", "N|all", 0, ("all",))] = None
    max_words: Annotated[int | None, Flag("keep at most this many words", "N", 1)] = None
    max_ngrams: Annotated[int | None, Flag("keep at most this many n-gram rows", "N", 0)] = None
    buckets: Annotated[int | None, Flag("fold the n-grams into this many buckets", "N", 1)] = None
    dim: Annotated[int | None, Flag("reduce the vectors to this dimension", "N", 1)] = None
    basis: Annotated[StrPath | None, Flag("reduce them into the space of this .fts file", "FILE")] = None
    corpus: Annotated[StrPath | None, Flag("text like yours, to decide the rows that matter", "FILE")] = None
    vocab: Annotated[StrPath | None, Flag("words to keep, one on each line", "FILE")] = None
    index: Annotated[bool | None, Flag("an index for approximate search", choices=SWITCH)] = None  # type: ignore[assignment]
    predict_only: Annotated[bool | None, Flag("leave out a classifier's vectors", choices=SWITCH)] = None
    member: Annotated[str | None, Flag("which file of an archive to read", "NAME")] = None
    key: Annotated[str | None, Flag("which column of a table holds the keys", "COLUMN")] = None
    tokenizer: Annotated[str | None, Flag("how the file splits texts by default", choices=NAMES)] = None
    lower: Annotated[bool | None, Flag("whether it lower-cases them by default", choices=SWITCH)] = None
    pooling: Annotated[str | None, Flag("how it makes a text's vector by default", choices=POOLINGS)] = None
    threads: Annotated[int | None, Flag("default: the available cores", "N", 1)] = None

    @property
    def keeps_all_words(self) -> bool:
        return self.vocab is not None or self.min_words == "all"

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
        for name, flag in FLAGS.items():
            flag.check(name, getattr(self, name))
        if self.corpus == "-":
            raise OptionError("corpus must be a file, not standard input: it is read more than once")
        floor, ceiling = 0 if self.min_words in (None, "all") else int(self.min_words or 0), self.max_words
        limits_words = ceiling or self.min_words not in (None, "all")
        for reason, contradictory in {
            f"code_bytes is for pq, not {self.codec}": self.code_bytes and self.codec not in (None, "pq"),
            "min_words='all' keeps every word, but max_words drops some": self.min_words == "all" and ceiling,
            "min_words exceeds max_words": ceiling and floor > ceiling,
            "vocab lists the words to keep, so min_words and max_words do not apply": self.vocab is not None
            and limits_words,
            "buckets rehashes the n-grams, but max_ngrams=0 keeps none": self.buckets
            and self.max_ngrams == 0,
            "code_bytes exceeds dim": self.code_bytes and self.dim and self.code_bytes > self.dim,
        }.items():
            if contradictory:
                raise OptionError(f"options contradict each other: {reason}")
        return self._replace(size=self.budget, codec="pq" if self.code_bytes else self.codec)


FLAGS: dict[str, Flag] = {name: get_args(hint)[1] for name, hint in Options.__annotations__.items()}


def checked_options(keywords: Mapping[str, Any]) -> Options:
    """From the keywords of a call to `build`."""
    if unknown := keywords.keys() - FLAGS.keys():
        raise TypeError(f"build() got an unexpected keyword argument {min(unknown)!r}")
    return Options(**keywords).checked()


def listing_options(function: F) -> F:
    """Makes `help` and a notebook's completion show each option in place of the function's `**keywords`."""
    signature, hints = inspect.signature(function), BuildOptions.__annotations__
    *named, _ = signature.parameters.values()
    options = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=hints[name])
        for name in Options._fields
    ]
    vars(function)["__signature__"] = signature.replace(parameters=[*named, *options])
    return function
