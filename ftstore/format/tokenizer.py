"""A token model's tokenizer, as the tables that the kernels run. docs/format.md says what each holds."""

from collections.abc import Callable
from enum import IntFlag
from typing import Any, NamedTuple

import numpy as np

PAIR_TOKEN_BITS, PAIR_RANK_BITS = 21, 22  # a slot of `Subwords.pairs` has two tokens and a rank
CONTRACTED_SHIFT = 16  # above a character's roles is the ASCII letter that it is in a contraction
# The fields that a file lists under `requires`, since a reader that ignored them would give wrong tokens.
SUBWORD_FEATURES = frozenset({"byte_level", "shared_spaces", "compact_trie", "score_codes"})

_PRINTING = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_OTHERS = [byte for byte in range(256) if byte not in _PRINTING]
# The byte that each character of a byte-level token stands for.
BYTE_OF = {chr(byte): byte for byte in _PRINTING} | {chr(256 + i): byte for i, byte in enumerate(_OTHERS)}


def text_of(token: str) -> str:
    """The whole characters that a byte-level token spells."""
    return bytes(BYTE_OF[character] for character in token if character in BYTE_OF).decode("utf-8", "ignore")


class Chart(NamedTuple):
    """A number for each code point p: `values[blocks[p >> 7] * 128 + p % 128]`. ASCII is block 0."""

    blocks: np.ndarray  # uint16 (8704,)
    values: np.ndarray  # uint32


class Step(NamedTuple):
    """One pass of the normaliser over a text."""

    kind: str  # "map", "charsmap", "order", "compose", "runs", "replace", "strip" or "prepend"
    chart: Chart | None = None
    text: np.ndarray | None = None  # uint8
    table: np.ndarray | None = None  # uint32
    number: int = 0
    quick: np.ndarray | None = None  # uint8 (256,): what a byte becomes; 0 if its character must be looked up
    skips_ascii: bool = False  # it leaves a text of ASCII alone


class Metaspace(NamedTuple):
    """SentencePiece's treatment of spaces."""

    mark: str  # the character that stands for a space
    prepend: str  # where a word that lacks it gets one: "always", "first" or "never"
    split: bool


class Role(IntFlag):
    """What a character can be in a byte-level pattern."""

    LETTER = 1
    DIGIT = 2
    SPACE = 4
    SYMBOL = 8
    NEWLINE = 16  # white space ends after the last of these
    LEADER = 32  # one may stand before a word's letters
    TRAILER = 64  # any number may follow symbols
    UPPER = 128
    LOWER = 256
    APOSTROPHE = 512


class ByteLevel(NamedTuple):
    """How byte-level BPE cuts a stretch of text into words."""

    prefix: str  # what gets a space in front if it has none: each "stretch", each "word", or "never"
    pattern: str | None = None  # "gpt2", "cl100k" or "o200k"; without one, a stretch is a word
    roles: Chart | None = None
    digits: int = 0  # the most in one word, for "cl100k" and "o200k"


class Subwords(NamedTuple):
    """Token i is the vocabulary's word i."""

    kind: str  # "wordpiece", "unigram", "bpe", "byte_bpe" or "wordlevel"
    pieces: int  # the tokens from here on are added tokens only
    longest: int  # bytes in the longest piece
    unknown: int  # the unknown token, or -1
    steps: tuple[Step, ...] = ()
    settled: Chart | None = None  # tells most texts that the steps, which are NFC, would leave alone
    added: np.ndarray | None = None  # uint64: a trie of the tokens that are matched in the raw text
    added_normalized: np.ndarray | None = None  # and of those matched after the steps
    edges: Chart | None = None  # what stands beside an added token: 1 is white space, 2 part of a word
    shared_spaces: bool | None = None  # an added token may start in the space that the last one stripped
    classes: Chart | None = None  # cuts words: 0 is dropped, 1 stands alone, and equal others stay together
    metaspace: Metaspace | None = None
    byte_tokens: np.ndarray | None = None  # int32 (256,): what spells an unknown character, or -1
    # WordPiece
    prefix: str = ""
    word_limit: int = 0  # a word of more characters is unknown
    trie: np.ndarray | None = None  # uint64: of the pieces; Unigram has it too
    compact_trie: np.ndarray | None = None  # uint32: in place of `trie`
    # Unigram
    scores: np.ndarray | None = None  # float64 (pieces + 1,): the last is an unknown character's
    score_codes: np.ndarray | None = None  # uint32 (pieces + 1,); `scores` then has only those that fit none
    # BPE
    ranks: np.ndarray | None = None  # uint32 (pieces,): of the merge that makes each; all ones for none
    seams: np.ndarray | None = None  # uint8 (8192,): bit 256 a + b is set if a token may span bytes a and b
    fuses_unknown: bool = False
    whole_words: bool = False  # a word that is a token is not merged from its characters
    # Byte-level BPE, which has the fields of BPE too
    byte_level: ByteLevel | None = None
    pairs: np.ndarray | None = None  # uint64: a hash table of the merges
    merged: np.ndarray | None = None  # uint32: the token that the merge of each rank makes
    # The source's rule for a text.
    max_tokens: int | None = None
    token_characters: int = 0  # if not 0, the text is first cut to so many characters for each token
    drops_unknown: bool = False
    normalize: bool = False
    weights: np.ndarray | None = None  # float32 (tokens,): multiplies each one's row


_ARRAYS = {"blocks", "values", "text", "table", "added", "added_normalized", "byte_tokens", "trie", "scores"}
_ARRAYS |= {"quick", "ranks", "seams", "pairs", "merged", "weights", "compact_trie", "score_codes"}
_PARTS: dict[str, Any] = dict.fromkeys(("chart", "settled", "edges", "classes", "roles"), Chart)
_PARTS |= {"metaspace": Metaspace, "byte_level": ByteLevel}


def to_header(value: Any, name: str, place: Callable[[str, np.ndarray], Any]) -> Any:
    """A part as a map without its absent fields. `place` stores an array, and returns its section's name."""
    if isinstance(value, np.ndarray):
        return place(name, value)
    if hasattr(value, "_fields"):
        fields = value._asdict().items()
        return {key: to_header(field, f"{name}.{key}", place) for key, field in fields if field is not None}
    if isinstance(value, tuple):
        return [to_header(step, f"{name}.{number}", place) for number, step in enumerate(value)]
    return value


def from_header(entry: dict[str, Any], array: Callable[[str], np.ndarray], kind: Any = Subwords) -> Any:
    """The inverse, which ignores keys that it does not know. The kernels check the values."""
    fields = {key: value for key, value in entry.items() if key in kind._fields}
    for key, value in fields.items():
        if key in _ARRAYS:
            fields[key] = array(value)
        elif key in _PARTS:
            fields[key] = from_header(value, array, _PARTS[key])
        elif key == "steps":
            fields[key] = tuple(from_header(step, array, Step) for step in value)
    return kind(**fields)
