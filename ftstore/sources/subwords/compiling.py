"""From a `tokenizer.json` to a `Subwords`: its added tokens, its pre-tokenizer and its model.

Plain BPE stores one rank for each token and no table of pairs, because two symbols that spell a token are
always the two that it is made of.
"""

import json
from itertools import pairwise
from typing import Any

import numpy as np

from ftstore.errors import SourceError, quoted
from ftstore.format import assemble
from ftstore.format.tokenizer import BYTE_OF, PAIR_TOKEN_BITS, Chart, Metaspace, Subwords
from ftstore.kernels import building
from ftstore.sources.subwords import byte_level, compacting, library
from ftstore.sources.subwords.library import Original, Spec, refusal
from ftstore.sources.subwords.normalizers import compile_steps, members, settled_chart
from ftstore.system.limits import MAX_TOKEN_BYTES

_NO_MERGE = 0xFFFFFFFF
_UNKNOWN_PENALTY = 10.0  # SentencePiece's: how far an unknown character scores below the worst piece


def compile_tokenizer(spec: Spec, original: Original) -> tuple[list[str], Subwords]:
    """The tokens in the order of their ids, and the tokenizer. `original` has shown that `spec` loads."""
    model, ids = spec["model"], _ids(spec, original)
    tokens, pieces = sorted(ids, key=ids.__getitem__), len(model["vocab"])
    own = model["vocab"] if isinstance(model["vocab"], dict) else (piece for piece, _ in model["vocab"])
    if [ids[token] for token in tokens] != list(range(len(ids))) or set(own) != set(tokens[:pieces]):
        raise refusal("vocabulary, in which a token is repeated or an id is skipped")
    if not pieces or len(tokens) < pieces:
        raise refusal("vocabulary, which is empty or repeats a token")
    longest = max(1, *(len(token.encode()) for token in tokens[:pieces]))
    if longest > MAX_TOKEN_BYTES:
        raise SourceError(f"a token has {longest:,} bytes; the limit is {MAX_TOKEN_BYTES:,}")
    # Old files do not name their model.
    kind = model.get("type") or type(original.loaded.model).__name__
    if kind not in _MODELS:
        raise refusal(f"model {quoted(kind)}")
    fields: dict[str, Any]
    if byte_level.is_byte_level(spec):
        kind, (parts, rule) = "byte_bpe", byte_level.take_cutters(spec)
        fields = {"classes": _classes(parts), "byte_level": rule} | _byte_bpe(model, tokens[:pieces], ids)
    else:
        fields = _pre_tokenizer(spec) | _MODELS[kind](model, tokens[:pieces], original)
    normalizer = spec.get("normalizer")
    fields |= {"steps": compile_steps(normalizer), "settled": settled_chart(normalizer)} | _added(spec, ids)
    return tokens, Subwords(kind.lower(), pieces, longest, **fields)


def _ids(spec: Spec, original: Original) -> dict[str, int]:
    ids = original.vocabulary()
    if not byte_level.is_byte_level(spec):
        return ids
    # Version 1 of the library lists a piece with a plain space as if it had "Ġ", and so loses another.
    named = (token["content"] for token in spec.get("added_tokens") or () if token["content"])
    return spec["model"]["vocab"] | {token: ids[token] for token in named}


def _trie(values: dict[bytes, int]) -> np.ndarray | None:
    keys = sorted(values.keys() - {b""})
    if not keys:
        return None
    nodes = building.pack_trie(assemble.pack(keys), np.array([values[key] for key in keys], np.uint32))
    if nodes is None:
        raise refusal("vocabulary, which is too large")
    return nodes


def _added(spec: Spec, ids: dict[str, int]) -> dict[str, Any]:
    tokens = [token for token in spec.get("added_tokens") or () if token["content"]]
    if not tokens:
        return {}
    forms = library.normalized(spec.get("normalizer"), [token["content"] for token in tokens])
    raw: dict[bytes, int] = {}
    normalized: dict[bytes, int] = {}
    strips, starts_with_space = False, False
    for token, form in zip(tokens, forms, strict=True):
        flags = token["lstrip"] | token["rstrip"] << 1 | token["single_word"] << 2
        value = (ids[token["content"]] + 1) << 4 | library.retries_inside_words() << 3 | flags
        if token["normalized"]:
            normalized.setdefault(form, value)
        else:
            raw[token["content"].encode()] = value
        strips |= token["rstrip"]
        starts_with_space |= (form.decode() if token["normalized"] else token["content"])[:1].isspace()
    edges = library.white_space().astype(np.uint32)
    if any(token["single_word"] for token in tokens):
        edges = edges | library.word_characters() << 1
    fields = {"added": _trie(raw), "added_normalized": _trie(normalized), "edges": library.chart(edges)}
    # A reader that lacks this feature refuses the file, so it is there only if it can change an answer.
    if strips and starts_with_space and library.shares_spaces():
        return fields | {"shared_spaces": True}
    return fields


def _pre_tokenizer(spec: Spec) -> dict[str, Any]:
    """Parts that cut by the class of a character, and then perhaps a metaspace."""
    parts, metaspace = list(members(spec.get("pre_tokenizer"), "pretokenizers")), None
    if (piece := spec.get("piece_normalizer")) is not None:  # how version 1 of the library writes one
        if piece["type"] != "Metaspace":
            raise refusal(f"piece normalizer {quoted(piece['type'])}")
        at_mark = {"type": "Split", "pattern": {"String": piece["replacement"]}, "behavior": "MergedWithNext"}
        any_space = piece["whitespace_match"] != "only_space"
        metaspace = Metaspace(piece["replacement"], piece["prepend"], bool(parts))
        if parts not in ([], [at_mark | {"invert": False}]) or (any_space and not parts):
            raise refusal("pre-tokenizer, which cuts the text again after 'Metaspace'")
        parts = [{"type": "WhitespaceSplit"}] * any_space
    elif parts and parts[-1]["type"] == "Metaspace":
        last = parts.pop()
        metaspace = Metaspace(
            last["replacement"], last.get("prepend_scheme", "always"), last.get("split", True)
        )
    return {"classes": _classes(parts), "metaspace": metaspace}


def _classes(parts: list[Spec]) -> Chart | None:
    if not parts:
        return None
    for part in parts:
        by_class = part["type"] in ("BertPreTokenizer", "Whitespace", "WhitespaceSplit", "Digits")
        if part["type"] == "Punctuation":
            by_class = part.get("behavior", "Isolated") in ("Isolated", "Removed", "Contiguous")
        if not by_class:
            elsewhere = part["type"] in ("Metaspace", "ByteLevel", "Split")
            raise refusal(f"pre-tokenizer {quoted(part['type'])}" + " in this place" * elsewhere)
    each = np.array([library.word_classes(packed) for packed in dict.fromkeys(map(json.dumps, parts))])
    runs = 2 + (1 << np.arange(len(each))) @ (each == 3)
    return library.chart(np.where(each.min(axis=0) < 2, each.min(axis=0), runs))


def _unknown(model: Spec, pieces: list[str]) -> int:
    if model.get("unk_token") not in pieces:
        raise refusal("model, whose unknown token is not in its vocabulary")
    return pieces.index(model["unk_token"])


def _byte_tokens(model: Spec, pieces: list[str]) -> np.ndarray | None:
    if not model.get("byte_fallback"):
        return None
    ids = {piece: number for number, piece in enumerate(pieces) if piece.startswith("<0x")}
    return np.array([ids.get(f"<0x{byte:02X}>", -1) for byte in range(256)], np.int32)


def _word_level(model: Spec, pieces: list[str], _: Original) -> dict[str, Any]:
    return {"unknown": _unknown(model, pieces), "whole_words": True}


def _piece_trie(pieces: list[str]) -> dict[str, Any]:
    values = {piece.encode(): number + 1 for number, piece in enumerate(pieces)}
    if len(pieces) >= compacting.LARGE and (compact := compacting.compact_trie(values)) is not None:
        return {"compact_trie": compact}
    if (trie := _trie(values)) is None:
        raise refusal("vocabulary, which is empty")
    return {"trie": trie}


def _word_piece(model: Spec, pieces: list[str], _: Original) -> dict[str, Any]:
    return {
        "unknown": _unknown(model, pieces),
        **_piece_trie(pieces),
        "prefix": model.get("continuing_subword_prefix", "##"),
        "word_limit": min(model.get("max_input_chars_per_word", 100), 2**31),
    }


def _unigram(model: Spec, pieces: list[str], original: Original) -> dict[str, Any]:
    if model.get("unk_id") is None:
        raise refusal("Unigram model, which has no unknown token")
    of_pieces = original.scores()
    scores = np.array([*of_pieces, min(of_pieces) - _UNKNOWN_PENALTY])
    return {
        "unknown": model["unk_id"],
        **_piece_trie(pieces),
        **(compacting.compact_scores(scores) if len(pieces) >= compacting.LARGE else {"scores": scores}),
        "byte_tokens": _byte_tokens(model, pieces),
    }


def _merges(model: Spec) -> dict[tuple[str, ...], int]:
    """The rank of each pair."""
    for option in ("dropout", "continuing_subword_prefix", "end_of_word_suffix"):
        if model.get(option):
            raise refusal(f"BPE model with {option}")
    pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"])
    return {tuple(pair): rank for rank, pair in enumerate(pairs)}


def _bpe(model: Spec, pieces: list[str], _: Original) -> dict[str, Any]:
    merges = _merges(model)
    byte_tokens, known = _byte_tokens(model, pieces), set(pieces)
    if byte_tokens is not None:
        needed = [
            byte
            for byte in range(0xF5)
            if byte not in (0xC0, 0xC1) and (byte > 127 or chr(byte) not in known)
        ]
        if byte_tokens[needed].min() < 0:
            raise refusal("BPE model, which falls back on bytes but lacks some of them")
    unknown = -1 if byte_tokens is not None and model.get("unk_token") is None else _unknown(model, pieces)
    stand_ins = {pieces[i] for i in [unknown, *(() if byte_tokens is None else byte_tokens)] if i >= 0}
    if any(not stand_ins.isdisjoint(pair) for pair in merges):
        raise refusal("BPE model, which merges bytes or unknown tokens")
    ranks = np.array([_last_merge(piece, merges) for piece in pieces], np.uint32)
    words = assemble.pack(piece for piece, rank in zip(pieces, ranks, strict=True) if rank != _NO_MERGE)
    inside = np.setdiff1d(np.arange(len(words.data)), words.offsets)
    seams = np.zeros((256, 256), bool)
    seams[:, 0x80:0xC0] = seams[words.data[inside - 1], words.data[inside]] = True
    return {
        "unknown": unknown,
        "byte_tokens": byte_tokens,
        "ranks": ranks,
        "seams": np.packbits(seams, bitorder="little"),
        "fuses_unknown": bool(model.get("fuse_unk")),
        "whole_words": bool(model.get("ignore_merges")),
    }


def _byte_bpe(model: Spec, pieces: list[str], ids: dict[str, int]) -> dict[str, Any]:
    if len(ids) >= (1 << PAIR_TOKEN_BITS) - 1:
        raise refusal("vocabulary, which is too large")
    merges = _merges(model)
    byte_tokens = np.full(256, -1, np.int32)
    for character in BYTE_OF.keys() & pieces:
        byte_tokens[BYTE_OF[character]] = ids[character]
    # Of the merges that make a piece, only one ever applies. An added token need not be spelt in bytes.
    ranks = [_last_merge(piece, merges) if BYTE_OF.keys() >= set(piece) else _NO_MERGE for piece in pieces]
    pair_of = {rank: pair for pair, rank in merges.items()}
    made = [number for number, piece in enumerate(pieces) if len(piece) > 1 and ranks[number] != _NO_MERGE]
    made.sort(key=ranks.__getitem__)
    pairs = [pair_of[ranks[number]] for number in made]
    seams = np.zeros((256, 256), bool)
    for left, right in pairs:
        seams[BYTE_OF[left[-1]], BYTE_OF[right[0]]] = True
    seams[byte_tokens < 0] = seams[:, byte_tokens < 0] = True  # its neighbours may meet
    return {
        "unknown": ids.get(model.get("unk_token", ""), -1),
        "byte_tokens": byte_tokens,
        "ranks": np.array(ranks, np.uint32),
        "seams": np.packbits(seams, bitorder="little"),
        "fuses_unknown": bool(model.get("fuse_unk")),
        "whole_words": bool(model.get("ignore_merges")),
        "pairs": byte_level.pair_table([(ids[left], ids[right]) for left, right in pairs]),
        "merged": np.array(made, np.uint32),
    }


def _last_merge(piece: str, merges: dict[tuple[str, ...], int]) -> int:
    """The rank of the merge that completes a piece. A file lists others for it too, which never apply."""
    symbols, rank = list(piece), 0
    while len(symbols) > 1:
        ranks = [merges.get(pair, _NO_MERGE) for pair in pairwise(symbols)]
        if (rank := min(ranks)) == _NO_MERGE:
            break
        at = ranks.index(rank)
        symbols[at : at + 2] = [symbols[at] + symbols[at + 1]]
    return rank if symbols else _NO_MERGE


_MODELS = {"WordPiece": _word_piece, "WordLevel": _word_level, "Unigram": _unigram, "BPE": _bpe}
