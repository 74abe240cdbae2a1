"""Codes short strings by a table of 255 common pieces, so that each can still be read by itself.

A symbol is a uint64: up to seven bytes of text, then a byte with their number and a flag that ends a word.
"""

import numpy as np

from ftstore.format import assemble
from ftstore.format.contents import Words

LITERAL_FOLLOWS = 255  # the code before a byte that no symbol covers
_LONGEST, _ENDS_WORD = 7, 128
_SAMPLE_WORDS, _ROUNDS, _NEW_SYMBOLS = 10_000, 14, 24  # more of each gains under 2% on English and German
_BLOCK_WORDS = 200_000  # coded at once, which bounds the memory


def _symbol(text: bytes, ends_word: bool) -> int:
    return int.from_bytes(text.ljust(_LONGEST, b"\0") + bytes([len(text) + _ENDS_WORD * ends_word]), "little")


def _parts(symbol: int) -> tuple[bytes, bool]:
    *text, fields = symbol.to_bytes(8, "little")
    return bytes(text[: fields & _LONGEST]), fields >= _ENDS_WORD


_BARE_END = _symbol(b"", True)


def fit(words: Words) -> np.ndarray:
    """Sorted symbols. Each round joins the commonest neighbours, and leaves out the least used symbols."""
    sample = assemble.take_words(words, np.arange(0, words.size, words.size // _SAMPLE_WORDS + 1))
    uses = {_symbol(bytes([byte]), False): int(n) for byte, n in enumerate(np.bincount(sample.data)) if n}
    for _ in range(_ROUNDS):
        symbols = _most_used(uses)
        uses = _uses(symbols, encode(sample, symbols).data)
    return _most_used(uses)


def _most_used(uses: dict[int, int]) -> np.ndarray:
    ranked = sorted(uses.keys() - {_BARE_END}, key=lambda symbol: (-uses[symbol], symbol))
    return np.array(sorted([_BARE_END, *ranked[: LITERAL_FOLLOWS - 1]]), np.uint64)


def _uses(symbols: np.ndarray, codes: np.ndarray) -> dict[int, int]:
    """About how many bytes each symbol saves in `codes`, and each of the best new ones would."""
    escapes = np.flatnonzero(codes == LITERAL_FOLLOWS)
    literals = np.bincount(codes[escapes + 1])
    codes = np.delete(codes, escapes + 1).astype(np.int64)
    known = symbols.tolist()
    uses = dict(zip(known, np.bincount(codes, minlength=len(known)).tolist(), strict=False))
    uses |= {_symbol(bytes([byte]), False): int(count) for byte, count in enumerate(literals) if count}
    pairs, counts = np.unique(codes[:-1] * 256 + codes[1:], return_counts=True)
    joined: dict[int, int] = {}
    for at in np.argsort(-counts, kind="stable"):
        left, right = divmod(int(pairs[at]), 256)
        if len(joined) == _NEW_SYMBOLS:
            break
        if max(left, right) < len(known):
            (start, is_last), (rest, ends_word) = _parts(known[left]), _parts(known[right])
            if not is_last and len(start + rest) <= _LONGEST:
                joined[_symbol(start + rest, ends_word)] = int(counts[at])
    return uses | joined


def encode(words: Words, symbols: np.ndarray) -> Words:
    """Each word's codes: from the left, the longest symbol that fits."""
    blocks = np.array_split(np.arange(words.size), words.size // _BLOCK_WORDS + 1)
    return assemble.concatenate([_encode_block(assemble.take_words(words, at), symbols) for at in blocks])


def _encode_block(words: Words, symbols: np.ndarray) -> Words:
    data = np.pad(words.data, (0, 8))
    eights = np.ndarray((len(data) - 7,), "<u8", data, strides=(1,))  # the bytes from each place on
    at, stops = words.offsets[:-1].astype(np.int64), words.offsets[1:].astype(np.int64)
    # Each word has room for an escape before every byte, and for a bare end.
    starts = 2 * at + np.arange(words.size)
    out, filled = np.zeros(2 * len(data) + words.size, np.uint8), starts.copy()
    going = np.arange(words.size)
    while len(going):
        codes, sizes, ended = _longest_symbols(eights[at[going]], stops[going] - at[going], symbols)
        out[filled[going]] = codes
        escaped = going[codes == LITERAL_FOLLOWS]
        out[filled[escaped] + 1] = data[at[escaped]]
        filled[escaped] += 1
        filled[going] += 1
        at[going] += sizes
        going = going[~ended]
    return assemble.gather(out, starts, filled - starts)


def _longest_symbols(
    ahead: np.ndarray, left: np.ndarray, symbols: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For words with `left` bytes to go: the code, the bytes that it covers, and whether it ends the word."""
    codes, sizes = np.full(len(ahead), LITERAL_FOLLOWS), np.ones(len(ahead), np.int64)
    ended = np.zeros(len(ahead), bool)
    # Symbols that end a word come last, and so win.
    for fields in np.unique(symbols >> np.uint64(56)).tolist():
        size, ends_word = fields & _LONGEST, fields >= _ENDS_WORD
        able = np.flatnonzero(left == size if ends_word else left >= size)
        wanted = ahead[able] & np.uint64(256**size - 1) | np.uint64(fields << 56)
        places = symbols.searchsorted(wanted).clip(max=len(symbols) - 1)
        fits = symbols[places] == wanted
        codes[able[fits]], sizes[able[fits]], ended[able[fits]] = places[fits], size, ends_word
    return codes, sizes, ended
