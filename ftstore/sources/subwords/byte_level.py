"""Byte-level BPE: the patterns that cut its words, and the table of its merges."""

from typing import NamedTuple

import numpy as np

from ftstore.errors import quoted
from ftstore.format.tokenizer import CONTRACTED_SHIFT, PAIR_RANK_BITS, PAIR_TOKEN_BITS, ByteLevel, Chart, Role
from ftstore.sources.subwords import library
from ftstore.sources.subwords.library import Spec, refusal
from ftstore.sources.subwords.normalizers import members

_GOLDEN = np.uint64(0x61C8864680B583EB)
_FREE_SLOT = 2**64 - 1
_SLOTS_PER_PAIR = 2.3  # two slots to choose from need a table that is under half full
_MOST_MOVES = 500  # to place one pair, before a larger table is tried


class _Pattern(NamedTuple):
    """One of the kernels' three rules, and the ways in which a known expression varies it."""

    rule: str
    digits: int = 0
    letters: str = r"\p{L}"
    contracts: bool = True


_CONTRACTION = "'s|'t|'re|'ve|'m|'ll|'d"
_ANY_CASE = f"(?i:{_CONTRACTION})"
_LEADER, _SYMBOLS, _SPACES = r"[^\r\n\p{L}\p{N}]?", r" ?[^\s\p{L}\p{N}]+", r"\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_GPT2 = rf"{_CONTRACTION}| ?\p{{L}}+| ?\p{{N}}+|{_SYMBOLS}|{_SPACES}"


def _known_patterns() -> dict[str, _Pattern]:
    known, spaces = {_GPT2: _Pattern("gpt2")}, rf"\s*[\r\n]+|{_SPACES}"
    for digits, number in ((1, r"\p{N}"), (3, r"\p{N}{1,3}")):
        llama = rf"{_ANY_CASE}|{_LEADER}\p{{L}}+|{number}|{_SYMBOLS}[\r\n]*|{spaces}"
        known[llama] = _Pattern("cl100k", digits)
        with_marks = llama.replace(r"\p{L}+", r"[\p{L}\p{M}]+").replace(r"[^\s\p{L}", r"[^\s\p{L}\p{M}")
        known[with_marks] = _Pattern("cl100k", digits, letters=r"[\p{L}\p{M}]")
        for ending in (f"{_ANY_CASE}?", ""):
            words = f"{_LEADER}{_UPPER}*{_LOWER}+{ending}|{_LEADER}{_UPPER}+{_LOWER}*{ending}"
            o200k = rf"{words}|{number}|{_SYMBOLS}[\r\n/]*|{spaces}"
            known[o200k] = _Pattern("o200k", digits, contracts=bool(ending))
    return known


def is_byte_level(spec: Spec) -> bool:
    """Version 1 of the library says so in the model, and earlier ones in the pre-tokenizer."""
    model, parts = spec["model"], members(spec.get("pre_tokenizer"), "pretokenizers")
    if "merges" not in model:
        return False
    return bool(model.get("byte_level")) or any(part["type"] == "ByteLevel" for part in parts)


def take_cutters(spec: Spec) -> tuple[list[Spec], ByteLevel]:
    """The pre-tokenizers that come before the pattern, and the rule that follows them."""
    parts, expression, prefix = list(members(spec.get("pre_tokenizer"), "pretokenizers")), None, "never"
    if (piece := spec.get("piece_normalizer")) is not None:  # how version 1 of the library writes a prefix
        if piece["type"] != "PrefixSpace":
            raise refusal(f"piece normalizer {quoted(piece['type'])}")
        prefix = "stretch"
    last = parts.pop() if parts and parts[-1]["type"] == "ByteLevel" else {"use_regex": False}
    if last.get("use_regex", True):
        expression = _GPT2
    elif parts and parts[-1]["type"] == "Split":
        expression = _expression(parts.pop())
    if last.get("add_prefix_space"):
        prefix = "stretch" if last.get("use_regex", True) else "word"
    if expression is None:
        return parts, ByteLevel(prefix)
    if (pattern := _known_patterns().get(expression)) is None:
        raise refusal(f"pre-tokenizer 'Split' with the pattern {quoted(expression)}")
    return parts, ByteLevel(prefix, pattern.rule, _roles(pattern), pattern.digits)


def without_late_prefix(spec: Spec) -> Spec:
    """`spec` without a space that is added after another pre-tokenizer has cut the text.

    model2vec's distiller asks for one in Qwen's and Llama's tokenizers, and version 1 of the library
    cannot load them then.
    """
    parts = list(members(spec.get("pre_tokenizer"), "pretokenizers"))
    if len(parts) < 2 or parts[-1]["type"] != "ByteLevel" or not parts[-1].get("add_prefix_space"):
        return spec
    parts[-1] = parts[-1] | {"add_prefix_space": False}
    return spec | {"pre_tokenizer": {"type": "Sequence", "pretokenizers": parts}}


def _expression(split: Spec) -> str:
    """Every known pattern matches all of a text, so to keep only its matches is to isolate them."""
    how = split.get("behavior", "Isolated"), bool(split.get("invert"))
    if "Regex" not in split["pattern"] or how not in (("Isolated", False), ("Removed", True)):
        raise refusal("pre-tokenizer 'Split', which does not isolate the matches of a known pattern")
    return library.expression(split["pattern"])


def _roles(pattern: _Pattern) -> Chart:
    def among(characters: str) -> np.ndarray:
        return np.isin(library.points(), [ord(character) for character in characters])

    letter, digit, space = map(library.matching, (pattern.letters, r"\p{N}", r"\s"))
    having = {
        Role.LETTER: letter,
        Role.DIGIT: digit,
        Role.SPACE: space,
        Role.SYMBOL: ~(letter | digit | space),
        Role.APOSTROPHE: among("'") & pattern.contracts,
    }
    contracted = {character: character for character in "stmdrvel"}
    if pattern.rule != "gpt2":
        having[Role.NEWLINE] = having[Role.TRAILER] = among("\r\n")
        having[Role.LEADER] = ~(letter | digit | among("\r\n"))
        contracted |= {character.upper(): character for character in contracted} | {"ſ": "s"}
    if pattern.rule == "o200k":
        having[Role.TRAILER] = among("\r\n/")
        having[Role.UPPER], having[Role.LOWER] = map(library.matching, (_UPPER, _LOWER))
    values = np.sum([role.value * holders for role, holders in having.items()], axis=0)
    for character, plain in contracted.items():
        values[among(character)] |= ord(plain) << CONTRACTED_SHIFT
    return library.chart(values)


def pair_table(pairs: list[tuple[int, int]]) -> np.ndarray:
    """A cuckoo hash table of the pairs of tokens, which are in the order of their ranks."""
    keys = np.array([left << PAIR_TOKEN_BITS | right for left, right in pairs], np.uint64)
    slots = int(_SLOTS_PER_PAIR * len(pairs)) + 1
    while (places := _places(keys, slots)) is None:
        slots += slots // 8 + 1
    table = np.full(slots, _FREE_SLOT, np.uint64)
    ranks = np.array(list(places.values()), np.uint64)
    table[list(places)] = keys[ranks] << PAIR_RANK_BITS | ranks
    return table


def _places(keys: np.ndarray, slots: int) -> dict[int, int] | None:
    """The rank in each slot that is taken, or None if the keys do not fit."""
    mixed = keys * _GOLDEN
    mixed = (mixed ^ mixed >> 32) * _GOLDEN
    first, second = ((half * slots >> 32).tolist() for half in (mixed >> 32, mixed & 0xFFFFFFFF))
    places: dict[int, int] = {}
    for rank, slot in enumerate(first):
        homeless = rank
        for _ in range(_MOST_MOVES):
            evicted, places[slot] = places.get(slot), homeless
            if evicted is None:
                break
            homeless, slot = evicted, second[evicted] if slot == first[evicted] else first[evicted]
        else:
            return None
    return places
