"""A normaliser as steps. Neighbouring parts that take one character at a time become one table."""

import base64
import re
from collections.abc import Iterator
from functools import cache
from itertools import groupby, pairwise

import numpy as np

from ftstore.errors import quoted
from ftstore.format.tokenizer import Chart, Step
from ftstore.sources.subwords import graphemes, library
from ftstore.sources.subwords.library import Spec, refusal
from ftstore.system.limits import MAX_STEPS

_MAY_CHANGE = 256  # in the chart of settled characters, above the combining class
# One character or one class of them, perhaps repeated.
_RUN = re.compile(
    r"(?P<one>[^\\\[\](){}|*+?^$]|\\[^\w]|\\[sSdDwWtnr]|\\[pP]\{\w+\}|\[(?:[^\\\[\]]|\\.)+\])"
    r"(?:(?P<some>\+)|\{(?P<least>[1-9]\d{0,3}),\})?"
)


def members(part: Spec | None, key: str) -> Iterator[Spec]:
    """A part, or those of a sequence, however nested."""
    if part is not None and part["type"] == "Sequence":
        for member in part[key]:
            yield from members(member, key)
    elif part is not None:
        yield part


def compile_steps(normalizer: Spec | None) -> tuple[Step, ...]:
    pieces = [piece for part in members(normalizer, "normalizers") for piece in _pieces(part)]
    steps: list[Step] = []
    for ready, group in groupby(pieces, lambda piece: isinstance(piece, Step)):
        run: list = list(group)
        steps += run if ready else _map_step(library.changes({"type": "Sequence", "normalizers": run}))
    if len(steps) > MAX_STEPS:
        raise refusal(f"normalizer, which has more than {MAX_STEPS} steps")
    return tuple(steps)


def settled_chart(normalizer: Spec | None) -> Chart | None:
    """For NFC alone, the chart of Unicode's quick check. Nearly every text passes it."""
    if [part["type"] for part in members(normalizer, "normalizers")] != ["NFC"]:
        return None
    points, classes = library.points(), _combining_classes()
    changing = np.isin(points, _compositions()[:, 1])
    joiners = set(map(chr, points[changing | (classes > 0)].tolist()))
    for place, parts in library.changes({"type": "NFD"}).items():
        changing[place] |= parts.decode()[0] in joiners
    changing[list(library.changes({"type": "NFC"}))] = True
    return library.chart(classes | changing * _MAY_CHANGE)


def _pieces(part: Spec) -> list[Spec | Step]:
    """Steps, and normalisers that take one character at a time."""
    match part["type"]:
        case "Lowercase" | "StripAccents" | "Nmt":
            return [part]
        case "NFD" | "NFKD":
            return [part, _order_step()]
        case "NFC" | "NFKC":
            return [{"type": part["type"][:-1] + "D"}, _order_step(), _compose_step()]
        case "BertNormalizer":
            return _bert_pieces(part)
        case "Replace":
            return _replace_pieces(part)
        case "Strip":
            sides = part["strip_left"] + 2 * part["strip_right"]
            return [Step("strip", library.chart(library.white_space()), number=sides)]
        case "Prepend":
            return [Step("prepend", text=_array(part["prepend"].encode()))]
        case "Precompiled":
            return _charsmap_step(part)
    raise refusal(f"normalizer {quoted(part['type'])}")


def _array(data: bytes) -> np.ndarray:
    return np.frombuffer(data, np.uint8)


def _quick(concerned: np.ndarray) -> np.ndarray:
    """Each byte as itself, or 0 if it starts one of the `concerned` characters."""
    point, quick = library.points()[concerned], np.arange(256, dtype=np.uint8)
    more = np.searchsorted([0x80, 0x800, 0x10000], point, "right")
    quick[np.where(more > 0, 0xFF80 >> more & 0xFF | point >> 6 * more, point)] = 0
    quick[0xF0:] = 0  # not every character there is asked about
    if 0xFFFD in point:  # which any of these bytes counts as, where it is not UTF-8
        quick[0x80:] = 0
    return quick


def _charsmap_step(part: Spec) -> list[Spec | Step]:
    data = base64.b64decode(part["precompiled_charsmap"] or "")
    end = 4 + int.from_bytes(data[:4], "little")
    units = np.frombuffer(data[4:end], np.uint32)
    if not units.size:
        return []
    printable = [chr(code) for code in range(32, 127)]
    quick = np.zeros(256, np.uint8)
    for text, got in zip(printable, library.normalized(part, printable), strict=True):
        quick[ord(text)] = ord(text) * (got == text.encode())
    return [Step("charsmap", graphemes.chart(), _array(data[end:]), units, quick=quick)]


def _bert_pieces(part: Spec) -> list[Spec | Step]:
    """Marks are sorted before the accents go, and a few of them stay."""
    lower = part.get("lowercase", True)
    if not (lower if part.get("strip_accents") is None else part["strip_accents"]):
        return [part]
    first = {**part, "strip_accents": False, "lowercase": False}
    accents = {**first, "clean_text": False, "handle_chinese_chars": False, "strip_accents": True}
    dropped = {place: b"" for place, result in library.changes(accents).items() if not result}
    return [first, {"type": "NFD"}, *[{"type": "Lowercase"}] * lower, _order_step(), *_map_step(dropped)]


def _replace_pieces(part: Spec) -> list[Spec | Step]:
    content, literal = part["content"].encode(), part["pattern"].get("String")
    if literal is not None:
        if len(literal) <= 1:
            return [part] if literal else []
        return [Step("replace", text=_array(literal.encode() + content), number=len(literal.encode()))]
    pattern = library.expression(part["pattern"])
    if (match := _RUN.fullmatch(pattern)) is None:
        raise refusal(f"normalizer 'Replace' with the pattern {quoted(pattern)}")
    if not (match["some"] or match["least"]):
        return [part]
    inside, least = library.matching(match["one"]), int(match["least"] or 1)
    return [Step("runs", library.chart(inside), _array(content), number=least, quick=_quick(inside))]


def _map_step(changes: dict[int, bytes]) -> list[Step]:
    every, pool = library.characters(), bytearray(1)
    values, known = np.zeros(len(every), np.uint32), {b"": 1 << 8}
    for place, result in changes.items():
        # With a stand-in for the character itself, 80,000 spaced ideographs share one entry.
        entry = result if len(result) == 1 else result.replace(every[place].encode(), b"\xff")
        if len(entry) > 255 or len(pool) >= 1 << 24:
            raise refusal("normalizer, which makes more than 255 bytes of one character")
        if len(entry) == 1 and entry[0]:
            known[entry] = entry[0]
        elif entry not in known:
            known[entry] = len(pool) << 8 | len(entry)
            pool += entry
        values[place] = known[entry]
    quick = _quick(values > 0)
    quick[:128] = np.where(values[:128] < 128, values[:128] | quick[:128], 0)
    text, skips_ascii = _array(bytes(pool)), not values[:128].any()
    step = Step("map", library.chart(values), text, quick=quick, skips_ascii=skips_ascii)
    return [step] if changes else []


@cache
def _combining_classes() -> np.ndarray:
    """Numbers in the order of the canonical combining classes, which is all that matters of them."""
    nfd, every = {"type": "NFD"}, library.characters()
    decomposed = library.changes(nfd)
    # A mark changes places with one of the highest class before it, or with one of the lowest after it.
    places = [i for i in range(len(every)) if i not in decomposed and not 0x20000 <= ord(every[i]) < 0xE0000]
    texts = [f"\u0345{every[i]}\u0334" for i in places]
    results = library.normalized(nfd, texts)
    marks = {every[i]: i for i, text, got in zip(places, texts, results, strict=True) if got != text.encode()}
    ordered = library.normalized(nfd, ["".join(marks)])[0].decode()
    swapped = [second + first for first, second in pairwise(ordered)]
    rises = [
        got != text.encode() for text, got in zip(swapped, library.normalized(nfd, swapped), strict=True)
    ]
    classes = np.zeros(len(every), np.uint32)
    classes[[marks[mark] for mark in ordered]] = np.cumsum([1, *rises])
    return classes


@cache
def _order_step() -> Step:
    classes = _combining_classes()
    return Step("order", library.chart(classes), quick=_quick(classes > 0), skips_ascii=True)


@cache
def _compositions() -> np.ndarray:
    """Sorted rows of a starter, a character, and what NFC makes of the two."""
    every, nfc = library.characters(), {"type": "NFC"}
    unstable = library.changes(nfc)
    parts = {
        every[i]: got.decode() for i, got in library.changes({"type": "NFD"}).items() if i not in unstable
    }
    starters = library.normalized(nfc, [text[:-1] for text in parts.values()])
    triples = [
        (ord(starter), ord(text[-1]), ord(whole))
        for (whole, text), starter in zip(parts.items(), map(bytes.decode, starters), strict=True)
        if len(starter) == 1
    ]
    return np.array(sorted(triples), np.uint32)


@cache
def _compose_step() -> Step:
    table = _compositions()
    values = _combining_classes() | np.isin(library.points(), table[:, 1]) << 8
    return Step("compose", library.chart(values), table=table, skips_ascii=True)
