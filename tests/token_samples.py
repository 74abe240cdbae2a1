"""Small tokenizers, trained here, and static models' folders around them. For the tests and the fuzzer."""

import base64
import json
import math
import string
import struct
import unicodedata
from collections import Counter
from functools import cache
from itertools import pairwise

import numpy as np
import safetensors.numpy
import tokenizers

CORPUS = """the house of the mouse is a small house by the sea , and the king and the queen need water in it .
Größere Häuser am See : déjà vu , naïve , 1000 2000 000 3.14 ! the theme then ; aaa aaaa aa unhoused houses
мышь и дом , большой дом у моря ; 日本語 の 家 , 日本 の 海 ; 한국어 집 ; घर क्षत्रिय ; بيت ; 👍 w1 w2 w3"""
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]


def train_merges(words, count):
    symbols, merges = Counter(map(tuple, words)), []
    while len(merges) < count:
        pairs = Counter()
        for word, times in symbols.items():
            pairs.update(dict.fromkeys(pairwise(word), times))
        if not pairs:
            break
        merges.append(best := pairs.most_common(1)[0][0])
        joined = Counter()
        for word, times in symbols.items():
            merged = []
            for symbol in word:
                merged[-1:] = (
                    [merged[-1] + symbol] if (*merged[-1:], symbol) == best else [*merged[-1:], symbol]
                )
            joined[tuple(merged)] += times
        symbols = joined
    return merges


def numbered(tokens):
    return {token: number for number, token in enumerate(dict.fromkeys(tokens))}


def bpe(**options):
    words = ["▁" + word for word in CORPUS.split()] + ["▁▁▁▁", "of▁the"] * 3
    pieces = ["".join(pair) for pair in train_merges(words, 150)]
    vocab = numbered(
        ["<unk>", *BYTES * options.get("byte_fallback", 0), *sorted(set("".join(words))), *pieces]
    )
    # As files converted from SentencePiece do, list every way to make a piece.
    merges = [[p[:i], p[i:]] for p in pieces for i in range(1, len(p)) if p[:i] in vocab and p[i:] in vocab]
    return {"type": "BPE", "vocab": vocab, "merges": merges, "unk_token": "<unk>", **options}


CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LLAMA_3 = (
    CONTRACTION + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN_2 = LLAMA_3.replace("{1,3}", "")
QWEN_3_5 = (
    CONTRACTION + r"|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
O200K = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+" + CONTRACTION + "?"
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*" + CONTRACTION + "?"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
TEKKEN = O200K.replace(CONTRACTION + "?", "").replace("{1,3}", "")
UNPRINTED = [*range(33), *range(127, 161), 173]
ALPHABET = [chr(256 + UNPRINTED.index(byte) if byte in UNPRINTED else byte) for byte in range(256)]
# A character of each sort that the patterns tell apart.
SORTS = "aAǅ日\u0301sSſlLre'1²./ \xa0\t\r\n"


def spelt(text):
    return "".join(ALPHABET[byte] for byte in text.encode())


def byte_bpe(lacking="", **options):
    """Any two of SORTS can merge, so a word that ends in the wrong place gets other tokens."""
    words = [spelt(space + word) for word in CORPUS.split() for space in ("", " ")] + [spelt(" " * 4)] * 3
    pieces = [spelt(c)[:size] for c in SORTS for size in range(2, len(spelt(c)) + 1)]
    pieces += ["".join(pair) for pair in train_merges(words, 150)]
    pieces += [spelt(first + second) for first in SORTS for second in SORTS]
    alphabet = [character for character in ALPHABET if character not in spelt(lacking)]
    vocab = numbered(["<unk>", *alphabet, *pieces, spelt(" unmerged")])
    # As files converted from tiktoken do, list every way to make a piece.
    merges = [[p[:i], p[i:]] for p in vocab for i in range(1, len(p)) if p[:i] in vocab and p[i:] in vocab]
    return {"type": "BPE", "vocab": vocab, "merges": merges, **options}


def word_piece(prefix="##", limit=20):
    words = (CORPUS + CORPUS.lower()).split()
    pieces = sorted(set("".join(words)) - {"!"}) + ["".join(pair) for pair in train_merges(words, 120)]
    pieces += [*"\U0001d165\U0001d16d\u302e\u0301\u0323\u1112\u1161\u11ab"]
    vocab = numbered(["<unk>", *pieces, *(prefix + piece for piece in pieces if len(piece) < 4)])
    options = {"continuing_subword_prefix": prefix, "max_input_chars_per_word": limit}
    return {"type": "WordPiece", "vocab": vocab, "unk_token": "<unk>", **options}


def unigram(byte_fallback=False):
    words = ["▁" + word for word in CORPUS.split()] + ["of▁the"] * 3
    counts = Counter(
        w[i:k] for w in words for i in range(len(w)) for k in range(i + 1, min(i + 6, len(w)) + 1)
    )
    scored = [[p, math.log(n / counts.total())] for p, n in counts.items() if n > 1 or len(p) == 1]
    vocab = [["<unk>", 0.0], *([byte, 0.0] for byte in BYTES * byte_fallback), *scored]
    return {"type": "Unigram", "vocab": vocab, "unk_id": 0, "byte_fallback": byte_fallback}


def charsmap():
    """NFKC for some characters, and a few pairs, as a Darts array with a block for each node."""
    keys = [*"\xa0ª½™ﬁＡﾃﾞ\u0340\u0958\u2003\u3000𝐀", "e\u0301", "u\u0308", "и\u0306"]
    table = {key: unicodedata.normalize("NFKC", key) for key in keys} | {"\x01": "", "\r": " ", "\n": " "}
    table |= {"\u200d": " ", "▁": " ", "가": "ga", "\u1100": "g", "क": "k"}
    units, bases, strings = [256 << 10] + [0] * 511, {b"": 256}, b""
    for key, value in table.items():
        data = key.encode()
        for size in range(1, len(data) + 1):
            place = bases[data[: size - 1]] ^ data[size - 1]
            if data[:size] not in bases:
                bases[data[:size]] = len(units)
                units[place] = (place ^ len(units)) << 10 | data[size - 1]
                units += [0] * 256
        units[place] |= 256
        units[bases[data]] = 1 << 31 | len(strings)
        strings += value.encode() + b"\0"
    packed = struct.pack(f"<I{len(units)}I", 4 * len(units), *units) + strings
    return {"type": "Precompiled", "precompiled_charsmap": base64.b64encode(packed).decode()}


def part(kind, **fields):
    return {"type": kind, **fields}


def replace(pattern, content, kind="String"):
    return part("Replace", pattern={kind: pattern}, content=content)


def bert(lowercase=True):
    return part(
        "BertNormalizer", clean_text=True, handle_chinese_chars=True, strip_accents=None, lowercase=lowercase
    )


def metaspace(scheme="always", split=True):
    return part("Metaspace", replacement="▁", prepend_scheme=scheme, split=split)


def byte_level(prefix=False, regex=True):
    return part("ByteLevel", add_prefix_space=prefix, trim_offsets=True, use_regex=regex)


def split_bytes(pattern, prefix=False, behavior="Isolated"):
    split = part("Split", pattern={"Regex": pattern}, behavior=behavior, invert=behavior == "Removed")
    return [split, byte_level(prefix, regex=False)]


def spec_of(model, normalizers=(), pre_tokenizers=(), added=()):
    """`added` has a token's text, then the names of its flags."""
    ids = numbered([*(p if isinstance(p, str) else p[0] for p in model["vocab"]), *(a[0] for a in added)])
    flags = ("single_word", "lstrip", "rstrip", "normalized", "special")
    cutters = [*pre_tokenizers, None]
    return {
        "version": "1.0",
        "added_tokens": [{"id": ids[a[0]], "content": a[0]} | {f: f in a[1:] for f in flags} for a in added],
        "normalizer": part("Sequence", normalizers=list(normalizers)) if normalizers else None,
        "pre_tokenizer": part("Sequence", pretokenizers=cutters[:-1]) if len(cutters) > 2 else cutters[0],
        "model": model,
    }


@cache
def specs():
    special = [("<unk>", "special"), ("<s>", "special"), ("<mask>", "special", "lstrip")]
    phrases = [(text, "normalized", "lstrip", "rstrip") for text in ("the king", "the king and", "Am See")]
    single = [("a a", "single_word"), ("the sea", "single_word", "normalized", "rstrip"), ("aa", "rstrip")]
    spaced = [replace(mark, f" {mark} ") for mark in string.punctuation]
    strip = part("Strip", strip_left=True, strip_right=True)
    llama = [part("Prepend", prepend="▁"), replace(" ", "▁")]
    words = part("WordLevel", vocab=numbered(["<unk>", *CORPUS.split()]), unk_token="<unk>")
    return {
        "bert": spec_of(word_piece(), [bert()], [part("BertPreTokenizer")], special + phrases),
        "bert, cased": spec_of(word_piece(), [bert(False), part("NFC")], [part("BertPreTokenizer")], single),
        "minilm": spec_of(word_piece(), [bert()], [part("BertPreTokenizer")], special),
        "minilm, distilled": spec_of(
            word_piece(), [bert(False)], [part("BertPreTokenizer")], [("<S>", "normalized", "lstrip")]
        ),
        "minilm, accents": spec_of(
            word_piece(), [part("NFD"), part("Lowercase")], [part("BertPreTokenizer")]
        ),
        "greedy": spec_of(
            word_piece(""),
            [
                part("NFKD"),
                part("StripAccents"),
                part("Lowercase"),
                replace("``", '"'),
                replace(r"\d", "0", "Regex"),
            ],
            [part("Whitespace"), part("Digits", individual_digits=False)],
        ),
        "xlm-r": spec_of(unigram(), [charsmap()], [part("WhitespaceSplit"), metaspace()], special),
        "potion": spec_of(
            unigram(),
            [charsmap(), replace(" {2,}", " ", "Regex"), *spaced, replace(r"\s+", " ", "Regex"), strip],
            [metaspace(split=False)],
            special + phrases,
        ),
        "unigram, bytes": spec_of(unigram(True), [part("Nmt"), part("NFKC")], [metaspace()], single),
        "llama": spec_of(bpe(byte_fallback=True, fuse_unk=True), llama, [], special + phrases),
        "mistral": spec_of(bpe(byte_fallback=True), [], [metaspace("first", False)], special),
        "bpe, unknown": spec_of(bpe(fuse_unk=True), [part("NFD")], [metaspace("never")]),
        "bpe, whole": spec_of(
            bpe(ignore_merges=True), [], [part("WhitespaceSplit"), part("Punctuation", behavior="Isolated")]
        ),
        "words": spec_of(words, [part("Lowercase")], [part("Whitespace")]),
    }


@cache
def byte_specs():
    special = [("<unk>", "special"), ("<s>", "special"), ("<mask>", "special", "lstrip")]
    phrases = [("the king", "normalized", "lstrip", "rstrip"), ("   ", "normalized")]
    plain, digits = byte_bpe(), part("Digits", individual_digits=True)
    return {
        "roberta": spec_of(plain, [], [byte_level()], special),
        "modernbert, distilled": spec_of(
            byte_bpe(unk_token="<unk>"), [part("NFC")], [byte_level(prefix=True)], special + phrases
        ),
        "smollm": spec_of(byte_bpe(lacking="\x01"), [], [digits, byte_level()], special),
        "bytes, uncut": spec_of(plain, [part("Lowercase")], [byte_level(prefix=True, regex=False)]),
        "llama 3": spec_of(byte_bpe(ignore_merges=True), [], split_bytes(LLAMA_3), special),
        "qwen 2": spec_of(plain, [part("NFC")], split_bytes(QWEN_2), special),
        "qwen 3.5": spec_of(plain, [], split_bytes(QWEN_3_5)),
        "o200k": spec_of(plain, [], split_bytes(O200K, behavior="Removed")),
        "tekken": spec_of(plain, [], split_bytes(TEKKEN)),
    }


def oracle(spec):
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(spec))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def table_for(spec, dim=16):
    """Rows of very unequal length, as the real tables have."""
    rng, tokens = np.random.default_rng(0), oracle(spec).get_vocab_size()
    return (rng.standard_normal((tokens, dim)) * rng.uniform(0.1, 3, (tokens, 1))).astype(np.float32)


def model2vec_files(spec, config=None, **tensors):
    return {
        "model.safetensors": safetensors.numpy.save(tensors or {"embeddings": table_for(spec)}),
        "tokenizer.json": json.dumps(spec).encode(),
        "config.json": json.dumps(config or {}).encode(),
    }


def write_folder(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return folder
