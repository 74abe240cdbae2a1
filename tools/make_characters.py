"""Writes ftstore/kernels/base/characters.bin, the frozen table that ftstore/kernels/base/characters.py reads.

It needs only the standard library of Python 3.14. Moving to another Unicode version changes the
tokens of texts that use the new characters, so it belongs in the changelog.
"""

import struct
import sys
import unicodedata
from pathlib import Path

UNICODE = "16.0.0"
TARGET = Path(__file__).parents[1] / "ftstore/kernels/base/characters.bin"
POINTS, BLOCK = 0x110000, 128

LETTER, SPACE, MARK, DIGIT, SYMBOL, PUNCTUATION, WORD_JOINER, DIGIT_JOINER = range(8)
CASED, CASE_IGNORABLE, UNSETTLED, FOLDS, APOSTROPHE, UNSPACED = (1 << bit for bit in range(6))

KIND_OF_GROUP = {"P": PUNCTUATION, "S": SYMBOL, "M": MARK, "N": DIGIT, "Z": SPACE}
KINDS = {
    **dict.fromkeys("\u200b\u200e\u200f\u202a\u202b\u202c\u202d\u202e\ufeff", SPACE),
    **dict.fromkeys("\u200c\u200d\U0001f3fb\U0001f3fc\U0001f3fd\U0001f3fe\U0001f3ff", MARK),
    **dict.fromkeys("'’-‐‑_·׳״", WORD_JOINER),
    **dict.fromkeys(".,", DIGIT_JOINER),
}
# Scripts that are written without spaces. A word is sought while its letters' weights add up to 24 or less.
WEIGHTS = {"CJK": 3, "IDEOGRAPHIC": 3, "HIRAGANA": 2, "KATAKANA": 1, "THAI": 1, "LAO": 1, "KHMER": 1}
WEIGHTS |= {"KATAKANA-HIRAGANA": 1, "MYANMAR": 1}
PLAIN = {"ʼ": "'", "´": "'", "‐": "-", "‑": "-"}
PLAIN |= dict.fromkeys("\xad\u0640\u2060\u2066\u2067\u2068\u2069\ufe0e\ufe0f", "")
SHAPES = ("<wide>", "<narrow>", "<font>", "<initial>", "<medial>", "<final>", "<isolated>")


def kind(character: str) -> int:
    category = unicodedata.category(character)
    return SPACE if category == "Cc" else KINDS.get(character, KIND_OF_GROUP.get(category[0], LETTER))


def script(character: str) -> str:
    return unicodedata.name(character, "").split(" ")[0]


def folded(character: str) -> str:
    """NFKD, where it changes only a character's shape: it would also break up m², ½ and a Thai vowel."""
    tag, plain = unicodedata.decomposition(character).split(" ")[0], unicodedata.normalize("NFKD", character)
    shaped = tag in SHAPES and kind(character) != PUNCTUATION
    if tag == "<compat>":
        shaped = kind(character) == LETTER or script(character) in ("KANGXI", "CJK")
        shaped = shaped and script(character) not in ("THAI", "LAO", "HANGUL")
    if shaped and len(plain) <= 3 and " " not in plain:
        return plain
    return PLAIN.get(character, canonical(character))


def canonical(character: str) -> str:
    # Hangul syllables are in NFC already, and the kernel adds a final consonant by arithmetic.
    return character if "가" <= character <= "힣" else unicodedata.normalize("NFD", character)


def compositions() -> dict[tuple[int, int], int]:
    pairs = {}
    for character in map(chr, range(POINTS)):
        parts = unicodedata.decomposition(character).split()
        if len(parts) == 2 and "<" not in parts[0] and unicodedata.is_normalized("NFC", character):
            pairs[int(parts[0], 16), int(parts[1], 16)] = ord(character)
    return {pair: point for pair, point in pairs.items() if not 0xAC00 <= point <= 0xD7A3}


def case_flags(character: str) -> int:
    """Python has no table of these two properties, but its rule for a final sigma shows them."""
    if (character + "Σ").lower().endswith("ς"):
        return CASED
    return CASE_IGNORABLE if ("A" + character + "Σ").lower().endswith("ς") else 0


def table() -> bytes:
    pairs = compositions()
    seconds = {second for _, second in pairs} | {*range(0x1161, 0x1176), *range(0x11A8, 0x11C3)}
    expansions, places = [0], {}

    def place(character: str, text: str) -> int:
        if text != character and text not in places:
            places[text] = len(expansions)
            expansions.extend([*map(ord, text), 0])
        return 0 if text == character else places[text]

    def record(character: str) -> bytes:
        point, combining, upper = ord(character), unicodedata.combining(character), character.upper()
        weight = WEIGHTS.get(script(character), 0) if kind(character) == LETTER else 0
        decomposed, plain = canonical(character), folded(character)
        unsettled = combining or ord(decomposed[0]) in seconds
        flags = case_flags(character) | FOLDS * (plain != decomposed) | UNSPACED * bool(weight)
        flags |= UNSETTLED * bool(unsettled or not unicodedata.is_normalized("NFC", character))
        flags |= APOSTROPHE * (character in "'’")
        steps = ord(character.lower()[0]) - point, ord(upper) - point if len(upper) == 1 else 0
        where = place(character, decomposed), place(character, plain)
        return struct.pack("<4B2i2H", kind(character), combining, flags, weight, *steps, *where)

    every = [record(chr(point)) for point in range(POINTS)]
    # An ASCII character's record is at its own code.
    records = every[:BLOCK] + list(dict.fromkeys(every[BLOCK:]))
    numbers = {packed: number for number, packed in enumerate(records)}
    runs = [tuple(map(numbers.get, every[start : start + BLOCK])) for start in range(0, POINTS, BLOCK)]
    blocks = {run: number for number, run in enumerate(dict.fromkeys(runs))}
    keys = sorted(first << 42 | second << 21 | point for (first, second), point in pairs.items())
    return b"".join(
        [
            struct.pack("<4I", len(keys), len(records), len(expansions), len(blocks)),
            struct.pack(f"<{len(keys)}Q", *keys),
            *records,
            struct.pack(f"<{len(expansions)}I", *expansions),
            struct.pack(f"<{len(runs)}H", *map(blocks.get, runs)),
            *(struct.pack(f"<{BLOCK}H", *run) for run in blocks),
        ]
    )


if __name__ == "__main__":
    if unicodedata.unidata_version != UNICODE:
        sys.exit(f"this Python has Unicode {unicodedata.unidata_version}; the table is frozen at {UNICODE}")
    TARGET.write_bytes(table())
