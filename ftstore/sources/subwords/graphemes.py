"""The chart by which the kernels find grapheme clusters, from the library's own Unicode version."""

import base64
import struct
from functools import cache

import numpy as np

from ftstore.format.tokenizer import Chart
from ftstore.sources.subwords import library

# What a cluster ends with so far. A link moves each of the first two states up by one bit.
_PICTURE, _JOINED_PICTURE, _CONSONANT, _LINKED, _OPEN, _PREFIX, _CR, _L, _V, _T = (1 << i for i in range(10))
_MARK, _ZWJ, _SOME_PICTURE, _SOME_CONSONANT, _VIRAMA = "\u0301", "\u200d", "™", "क", "\u094d"


def _counter() -> library.Spec:
    """A charsmap that makes a dot of any text: of a cluster under six bytes, else of each character."""
    units = np.zeros(512, "<u4")
    byte = np.arange(1, 256)
    units[0], units[1], units[256 + byte] = 256 << 10, 1 << 31, ((256 + byte) ^ 1) << 10 | 256 | byte
    data = struct.pack("<I", units.nbytes) + units.tobytes() + b".\0"
    return {"type": "Precompiled", "precompiled_charsmap": base64.b64encode(data).decode()}


def _dots(template: str, among: np.ndarray) -> np.ndarray:
    every, parts, result = library.characters(), template.split("_"), np.zeros(len(among), int)
    texts = [every[i].join(parts) for i in np.flatnonzero(among).tolist()]
    result[among] = list(map(len, library.normalized(_counter(), texts)))
    return result


@cache
def chart() -> Chart:
    point = library.points()

    def within(*ranges: tuple[int, int]) -> np.ndarray:
        return np.any([(low <= point) & (point <= high) for low, high in ranges], axis=0)

    # Ideographs, syllables and private characters are all alike, and most of what there is to ask.
    asked = ~within((0x3400, 0x9FFF), (0xAC00, 0xF8FF), (0x20000, 0xDFFFF))
    extends = _dots("a_", asked) == 1
    control = _dots(f"_{_MARK}{_MARK}", asked) == 2
    prefix = (_dots(f"_a{_MARK}", asked) != 2) & asked
    plain = asked & ~(extends | control | prefix)
    picture = _dots(f"_{_ZWJ}{_SOME_PICTURE}{_MARK}", plain) == 4
    consonant = _dots(f"_{_VIRAMA}{_SOME_CONSONANT}{_MARK}", plain) == 4
    in_picture = _dots(f"{_SOME_PICTURE}_{_ZWJ}{_SOME_PICTURE}{_MARK}", extends) == 5
    in_conjunct = _dots(f"{_SOME_CONSONANT}{_VIRAMA}_{_SOME_CONSONANT}{_MARK}", extends) == 5
    linker = _dots(f"{_SOME_CONSONANT}_{_SOME_CONSONANT}{_MARK}", extends) == 4
    lead, vowel = within((0x1100, 0x115F), (0xA960, 0xA97C)), within((0x1160, 0x11A7), (0xD7B0, 0xD7C6))
    tail, syllable = within((0x11A8, 0x11FF), (0xD7CB, 0xD7FB)), within((0xAC00, 0xD7A3))
    closed = syllable & (point % 28 != 0xAC00 % 28)

    joins = ~control * _PREFIX | extends * _OPEN | (point == 10) * _CR
    joins |= picture * _JOINED_PICTURE | consonant * _LINKED
    joins |= (lead | vowel | syllable) * _L | (vowel | tail) * _V | tail * _T
    sets = ~control * _OPEN | prefix * _PREFIX | (point == 13) * _CR | picture * _PICTURE
    sets |= consonant * _CONSONANT | lead * _L | (vowel | syllable & ~closed) * _V | (tail | closed) * _T
    keeps = in_picture * _PICTURE | in_conjunct * (_CONSONANT | _LINKED)
    moves = (point == ord(_ZWJ)) * _PICTURE | linker * _CONSONANT
    return library.chart(joins | sets << 10 | keeps << 20 | moves << 24)
