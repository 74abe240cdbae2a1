"""Compares a compiled tokenizer with the original, and names the part in which they first differ."""

import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from ftstore import kernels
from ftstore.errors import quoted
from ftstore.format import assemble
from ftstore.format.contents import Contents, Table, Tier
from ftstore.format.tokenizer import Subwords, text_of
from ftstore.model import rules
from ftstore.sources.subwords import byte_level
from ftstore.sources.subwords.compiling import compile_tokenizer
from ftstore.sources.subwords.library import Original, Spec, refusal
from ftstore.sources.subwords.normalizers import members

_SENTENCES = (
    "The quick brown fox isn't 3.14 m² tall; (see https://example.org/a_b?c=1000000) -- ``OK''...",
    "Größere Übungen, déjà vu, naïve, İstanbul, ẞ, ǅ, ﬁn, Å, tiếng Việt, tie\u0302\u0301ng Vie\u0323\u0302t",
    "Съешь ещё этих булок, и\u0306од. ΟΔΥΣΣΕΥΣ ᾄδει. Բարև, გამარჯობა, שָׁלוֹם, ሰላም",
    "مَرْحَبًا بِالْعَالَمِ ﷺ \u0600١٢٣ می\u200cخواهم नमस्ते क्षत्रिय क़िला বাংলা தமிழ் සිංහල",
    "你好，世界！日本語のﾃｷｽﾄﾞと、ＡＢＣ㍿。한국어 \u1112\u1161\u11ab สวัสดีน้ำ ພາສາ ខ្មែរ བོད་ 𠮷",
    "👩\u200d👩\u200d👧 🇩🇪 👍🏽 ™\ufe0f ©\u200d™\u0301 𝐀 ½ … “a” — \U0001d160\U0001d16d\U0001d165",
)
# Where tokenizers differ: white space, controls, marks that move or compose, and their own symbols.
_AWKWARD = [
    *" \t\n\r\0\x01\x1f\x7f\x85\xa0\xad\u2003\u200b\u200d\u2028\u3000\ufeff\ufffd\ue000\U0010ffff",
    *"▁_-.,'#1aeEİΣª",
    *"\u0301\u0323\u0327\u0340\u0345\u034f\u05b0\u094d\u0600\u3099\u302e\U0001d165\U0001d16d\u1100\u1161\u11a8가",
    *("  ", "   ", "\r\n", "##", "▁▁", "000", "<0x41>"),
    *("'s", "'S", "'ſ", "'t", "'re", "'vE", "'m", "'LL", "'d", "/", "\n\n", "12345", "Ab", "ǅ"),
]
_PIECES, _MIXTURES, _LONGEST, _DOUBLED = 3000, 3000, 1000, 100


def checked_tokenizer(spec: Spec) -> tuple[list[str], Subwords]:
    """The tokens and the compiled tokenizer, if it gives the library's ids on the whole probe."""
    try:
        loadable = byte_level.without_late_prefix(spec)
        original = Original(loadable)
        tokens, tokenizer = compile_tokenizer(loadable, original)
    except (LookupError, TypeError, ValueError, AttributeError) as error:  # the library overlooks some faults
        raise refusal(f"description, which is malformed: {quoted(repr(error))}") from None
    if wrong := _differences(original, tokens, tokenizer, list(_texts(spec, tokens, tokenizer))):
        part = _part_at_fault(loadable, wrong)
        raise refusal(f"{part}: it splits {quoted(min(wrong, key=len))} differently")
    if loadable is not spec:
        tokenizer = tokenizer._replace(byte_level=byte_level.take_cutters(spec)[1])
    return tokens, tokenizer


def _differences(original: Original, tokens: list[str], tokenizer: Subwords, texts: list[str]) -> list[str]:
    vocabulary = assemble.vocabulary(assemble.pack(tokens))[0]
    contents = Contents(1, vocabulary, Table((Tier(len(tokens), ()),)), subwords=tokenizer)
    found = kernels.tokenize(kernels.Core(contents), texts, rules.resolve(contents), True)
    return [text for text, ids in zip(texts, found, strict=True) if ids != original.ids(text)]


def _texts(spec: Spec, tokens: list[str], tokenizer: Subwords) -> Iterator[str]:
    rng = random.Random(0)
    mark = tokenizer.metaspace.mark if tokenizer.metaspace else "▁"
    picked = rng.sample(tokens, min(len(tokens), _PIECES))
    pieces = [token.removeprefix(tokenizer.prefix).replace(mark, " ") for token in picked]
    if tokenizer.byte_level is not None:
        pieces = list(map(text_of, picked))
    named = [token["content"] for token in spec.get("added_tokens") or ()]
    named = rng.sample(named, min(len(named), _PIECES))
    named += [
        p["pattern"].get("String", "")
        for p in members(spec.get("normalizer"), "normalizers")
        if "pattern" in p
    ]
    words = " ".join(_SENTENCES).split()
    yield from (*_SENTENCES, *_AWKWARD, *named, "")
    yield from (token + gap + token for token in named[:_DOUBLED] for gap in ("", " "))
    yield from (sentence.upper() for sentence in _SENTENCES)
    limit = min(tokenizer.word_limit or 100, _LONGEST)
    yield from (letter * (limit + more) for letter in "aя0 " for more in (0, 1))
    # Every character of the first two planes, and a sample of the others.
    points = np.r_[1:0xD800, 0xE000:0x20000, 0x20000:0x110000:251]
    for block in np.array_split(points, len(points) // 24):
        yield rng.choice(("", " ")).join(map(chr, block.tolist()))
    pools = [pieces, pieces, _AWKWARD, _AWKWARD, words, named or words, " "]
    for _ in range(_MIXTURES):
        yield "".join(rng.choice(rng.choice(pools)) for _ in range(rng.randint(2, 8)))


def _part_at_fault(spec: Spec, texts: list[str]) -> str:
    """Put the parts back one at a time, until the difference appears."""
    normalizers = list(members(spec.get("normalizer"), "normalizers"))
    cutters = {key: spec[key] for key in ("pre_tokenizer", "piece_normalizer") if spec.get(key)}
    steps: list[tuple[str, dict[str, Any]]] = [("model", {})]
    for count, part in enumerate(normalizers, 1):
        sequence = {"type": "Sequence", "normalizers": normalizers[:count]}
        steps.append((f"normalizer {quoted(part['type'])}", {"normalizer": sequence}))
    steps.append(("pre-tokenizer", cutters))
    partial: Spec = spec | {"normalizer": None, "added_tokens": []} | dict.fromkeys(cutters)
    if byte_level.is_byte_level(spec):  # its model cannot run without its pre-tokenizer
        partial |= cutters
        steps[0] = ("model or pre-tokenizer", {})
    for name, part in steps:
        original = Original(partial := partial | part)
        if _differences(original, *compile_tokenizer(partial, original), texts):
            return name
    return "added tokens"
