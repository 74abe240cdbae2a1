"""Questions to the `tokenizers` library, so that no Unicode table has to be guessed.

Each is put as a small tokenizer whose ids are the answer, which works in every version of it.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import chain, pairwise
from typing import Any

import numpy as np

from ftstore.errors import MissingExtraError, SourceError
from ftstore.format.tokenizer import Chart

Spec = dict[str, Any]
_POINTS, _BLOCK = 0x110000, 128
# A noncharacter, which is not asked about itself. It is an added token, so no part sees across it.
_BETWEEN = "\U0005fffe"
_ALIKE = (0x40000, 0x60000, 0xE1000, 0xF0000, 0x10FF00)  # from each to the next, nothing is assigned


def refusal(part: str) -> SourceError:
    return SourceError(f"ftstore cannot match this tokenizer's {part}")


@contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:  # the library raises bare Exceptions, and its panics are not even those
        cause = " ".join(str(error).split())
        # Version 1 reads only some of what earlier ones wrote.
        cause = cause[:200] + ('; try pip install "tokenizers<1"' if "tk-convert" in cause else "")
        raise SourceError(f"the tokenizers library cannot use it: {cause}") from None


class Original:
    """A tokenizer as the library runs it, with neither padding nor truncation."""

    def __init__(self, spec: Spec) -> None:
        try:
            from tokenizers import Tokenizer
        except ImportError:
            raise MissingExtraError.naming("building a token model", "tokens") from None
        plain = {**spec, "truncation": None, "padding": None, "post_processor": None, "decoder": None}
        with _failures():
            self.loaded: Any = Tokenizer.from_str(json.dumps(plain))
            # From version 1 on, a tokenizer is compiled before use.
            self.encoder: Any = self.loaded.compile() if hasattr(self.loaded, "compile") else self.loaded

    def ids(self, text: str) -> list[int]:
        with _failures():
            return self.encoder.encode(text, add_special_tokens=False).ids

    def vocabulary(self) -> dict[str, int]:
        return self.encoder.get_vocab()

    def scores(self) -> list[float]:
        """As the library read them. Its parser can be off by the last bit, which decides ties."""
        return [score for _, score in json.loads(self.loaded.to_str())["model"]["vocab"]]


def added(content: str, number: int, **flags: bool) -> Spec:
    off = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
    return {"id": number, "content": content, **off, **flags}


def _answers(model: Spec, texts: Sequence[str], extra: Sequence[Spec] = (), **parts: Any) -> tuple[Any, Any]:
    """The ids of all the texts, and where each text's end. `model` has one more id there."""
    between = len(model["vocab"])
    tokens = [added(_BETWEEN, between), *extra]
    spec = {"version": "1.0", "added_tokens": tokens, "normalizer": None, "pre_tokenizer": None}
    ids = np.array(Original({**spec, **parts, "model": model}).ids(_BETWEEN.join(texts) + _BETWEEN))
    ends = np.flatnonzero(ids == between)
    if len(ends) != len(texts):
        raise refusal("added tokens, one of which holds a noncharacter")
    return ids, ends


def normalized(normalizer: Spec | None, texts: Sequence[str]) -> list[bytes]:
    vocab = {f"<0x{byte:02X}>": byte for byte in range(256)} | {"<unk>": 256}
    model = {"type": "BPE", "vocab": vocab, "merges": [], "byte_fallback": True, "unk_token": "<unk>"}
    ids, ends = _answers(model, texts, normalizer=normalizer)
    data = ids.astype(np.uint8).tobytes()
    return [data[start + 1 : stop] for start, stop in pairwise([-1, *ends.tolist()])]


def counts(texts: Sequence[str], extra: Sequence[Spec] = (), **parts: Any) -> np.ndarray:
    """How many words and added tokens each text has. The ids of `extra` start at 2."""
    model = {"type": "WordLevel", "vocab": {"<unk>": 0}, "unk_token": "<unk>"}
    return np.diff(_answers(model, texts, extra, **parts)[1], prepend=-1) - 1


@cache
def characters() -> str:
    """Those that are asked about: all in the planes that have any, and one for each empty stretch."""
    ranges = (range(0xD800), range(0xE000, _ALIKE[0]), range(0xE0000, 0xE1000), range(0xFFF80, 0x100080))
    return "".join(map(chr, sorted(chain(*ranges, _ALIKE[:-1], range(_ALIKE[-1], _POINTS)))))


@cache
def points() -> np.ndarray:
    return np.frombuffer(characters().encode("utf-32-le"), np.uint32)


def chart(values: np.ndarray) -> Chart:
    """From a number for each of `characters`. One that was not asked about is like the last before it."""
    asked = np.zeros(_POINTS, np.int32)
    asked[points()] = np.arange(len(values))
    rows = values.astype(np.uint32)[np.maximum.accumulate(asked)].reshape(-1, _BLOCK)
    numbers: dict[bytes, int] = {}
    blocks = np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in rows], np.uint16)
    return Chart(blocks, np.frombuffer(b"".join(numbers), np.uint32))


def each(template: str) -> list[str]:
    """`template` with each character in place of its underscores."""
    parts = template.split("_")
    return [character.join(parts) for character in characters()]


def changes(normalizer: Spec) -> dict[int, bytes]:
    """What the normaliser makes of each character that it changes, by its place in `characters`."""
    return _changes(json.dumps(normalizer))


@cache
def _changes(packed: str) -> dict[int, bytes]:
    """Most blocks come back as they went, so only the others are asked about by the character."""
    normalizer, every = json.loads(packed), characters()
    starts = range(0, len(every), _BLOCK)
    results = normalized(normalizer, [every[at : at + _BLOCK] for at in starts])
    changed = [at for at, got in zip(starts, results, strict=True) if got != every[at : at + _BLOCK].encode()]
    places = [i for at in changed or [0] for i in range(at, min(at + _BLOCK, len(every)))]
    results = normalized(normalizer, [every[i] for i in places])
    return {i: got for i, got in zip(places, results, strict=True) if got != every[i].encode()}


def expression(pattern: Spec) -> str:
    """A part's regular expression, which version 1 of the library writes with its syntax."""
    return pattern["Regex"] if isinstance(pattern["Regex"], str) else pattern["Regex"]["pattern"]


@cache
def matching(pattern: str) -> np.ndarray:
    """Which characters a regular expression matches."""
    result = np.zeros(len(characters()), bool)
    result[list(changes({"type": "Replace", "pattern": {"Regex": pattern}, "content": ""}))] = True
    return result


def white_space() -> np.ndarray:
    return word_classes(json.dumps({"type": "WhitespaceSplit"})) == 0


@cache
def word_classes(pre_tokenizer: str) -> np.ndarray:
    """For each character: 0 if it is dropped, 1 if it stands alone, 2 if it stays with "a", else 3."""
    words = counts(each("a__a"), pre_tokenizer=json.loads(pre_tokenizer))
    return np.array([0, 2, 0, 3, 1])[np.minimum(words, 4)]


@cache
def word_characters() -> np.ndarray:
    """Those beside which an added token is no single word."""
    token = "\U0005ffff"
    return counts([c + token for c in characters()], [added(token, 2, single_word=True)]) == 1


@cache
def retries_inside_words() -> bool:
    """Whether an added token is sought again inside a match that was not a single word."""
    return bool(counts(["aa a"], [added("a a", 2, single_word=True), added(" a", 3)])[0] == 2)


@cache
def shares_spaces() -> bool:
    """Whether an added token is sought in the white space that the one before it has stripped."""
    return bool(counts(["a bc"], [added("a", 2, rstrip=True), added(" b", 3)])[0] == 3)
