"""Tables of subword tokens: model2vec, sentence-transformers' StaticEmbedding, and WordLlama."""

import os
import posixpath
import re
from contextlib import suppress
from glob import glob
from typing import Any

import numpy as np

from ftstore.errors import SourceError, quoted
from ftstore.format import assemble
from ftstore.format.contents import Part, Table, Tier
from ftstore.io.blobs import Blob, read_json
from ftstore.io.faults import AbsentError, naming
from ftstore.sources import arrays
from ftstore.sources.base import Source, check_shape, source_of
from ftstore.sources.safetensors import Tensors, matches

__all__ = ["as_model2vec_reads", "matches", "read", "tables_in"]

_MODEL2VEC_TOKENS = 512  # its limit where the config has none


class _Folder:
    """The JSON files around a table."""

    def __init__(self, blob: Blob) -> None:
        self.find, self.size = blob.find, len(blob.data)
        self.path, self.table_name = posixpath.split(blob.path.replace(os.sep, "/"))

    def first(self, kind: type, *names: str) -> tuple[str, Any]:
        """The first of these files that exists, and its value; else no name and None."""
        for name in names:
            with suppress(AbsentError), naming(name):
                blob = self.find(posixpath.normpath(posixpath.join(self.path, name)))
                self.size += len(blob.data)
                return name, read_json(blob, kind)
        return "", None


def tables_in(folder: str) -> list[str]:
    """The safetensors files of a folder, or else of the folders in it."""
    found = glob("*.safetensors", root_dir=folder) or glob("*/*.safetensors", root_dir=folder)
    return sorted(name.replace(os.sep, "/") for name in found)


def read(blob: Blob) -> Source:
    # The compiler is large, and no other format needs it.
    from ftstore.sources.subwords.probe import checked_tokenizer

    tensors, folder = Tensors(blob), _Folder(blob)
    key = next((name for name in ("embeddings", "embedding.weight") if name in tensors), None)
    if key is None:
        raise SourceError(
            "it is a safetensors file, but not a static model: it has no 'embeddings' or 'embedding.weight'; "
            "for another table, read it in Python and pass (words, vectors)"
        )
    rows = tensors[key]
    llama = re.sub(r"(_\d+)?(_binary)?\.\w+$", "", folder.table_name) + "_tokenizer_config.json"
    name, spec = folder.first(dict, "tokenizer.json", llama, f"../tokenizers/{llama}")
    if spec is None:
        raise SourceError("a static model needs its tokenizer.json beside it")
    config = folder.first(dict, "config.json")[1] if key == "embeddings" else None
    with naming(name):
        tokens, tokenizer = checked_tokenizer(spec)
    if config is not None:
        format, rule = "model2vec", _model2vec_rule(config, tokens)
    elif name == "tokenizer.json":
        format, rule = "sentence-transformers", _transformers_rule(folder, spec)
    else:
        format, rule = "wordllama", {}
    mapping, weights = map(tensors.get, ("mapping", "weights"))
    table = _table(rows, mapping, len(tokens), blob, spare_rows=config is None)
    tokenizer = tokenizer._replace(weights=_weights(weights, len(tokens)), **rule)
    return source_of(
        format, rows.shape[1], assemble.pack(tokens), table, size=folder.size, subwords=tokenizer
    )


def _token_limit(value: Any, place: str) -> int | None:
    if value is not None and not (type(value) is int and value >= 0):
        raise SourceError(f"max_length in {place} must be a whole number or null, not {quoted(str(value))}")
    return None if value is None or value >= 2**62 else value


def _model2vec_rule(config: dict[str, Any], tokens: list[str]) -> dict[str, Any]:
    return {
        "max_tokens": _token_limit(config.get("max_length", _MODEL2VEC_TOKENS), "config.json"),
        "token_characters": max(1, int(np.median([len(token) for token in tokens]))),
        "drops_unknown": True,
        "normalize": bool(config.get("normalize")),
    }


def as_model2vec_reads(source: Source, config: dict[str, Any]) -> Source:
    """model2vec opens sentence-transformers' folders too, but embeds by its own rule."""
    contents = source.contents
    if source.format != "sentence-transformers" or contents.subwords is None:
        return source
    tokens = [token.decode() for token in contents.vocabulary.words.each()]
    subwords = contents.subwords._replace(**_model2vec_rule(config, tokens))
    return source._replace(contents=contents._replace(subwords=subwords))


def _transformers_rule(folder: _Folder, spec: dict[str, Any]) -> dict[str, Any]:
    modules = folder.first(list, "modules.json")[1]
    above = "../" if modules is None and folder.path.endswith("StaticEmbedding") else ""
    kinds = [
        str(module.get("type") if isinstance(module, dict) else module).rpartition(".")[2]
        for module in (folder.first(list, "../modules.json")[1] if above else modules) or ()
    ]
    if others := [kind for kind in kinds if kind not in ("StaticEmbedding", "Normalize")]:
        raise SourceError(f"modules.json has the module {quoted(others[0])}, which ftstore does not run")
    config = folder.first(dict, above + "config_sentence_transformers.json")[1] or {}
    prompts = config.get("prompts")
    if isinstance(prompts, dict) and prompts.get(str(config.get("default_prompt_name"))):
        raise SourceError("it puts a default prompt before each text, which ftstore does not do")
    truncation = spec.get("truncation") or {}
    if not isinstance(truncation, dict) or truncation.get("direction", "Right") != "Right":
        raise SourceError(
            "ftstore cannot match this tokenizer's truncation, which does not keep a text's start"
        )
    return {
        "max_tokens": _token_limit(truncation.get("max_length"), "tokenizer.json"),
        "normalize": "Normalize" in kinds,
    }


def _table(rows: np.ndarray, mapping: np.ndarray | None, tokens: int, blob: Blob, spare_rows: bool) -> Table:
    if rows.ndim != 2:
        raise SourceError(f"the embeddings must be a matrix, not of shape {rows.shape}")
    check_shape(*rows.shape)
    rows = rows[:tokens] if spare_rows and mapping is None else rows
    table = (
        Table((Tier(len(rows), (Part(rows),)),))
        if rows.dtype == np.int8
        else arrays.dense_table(rows, blob.scratch)
    )
    if mapping is None:
        return table
    if (
        mapping.shape != (tokens,)
        or mapping.dtype.kind not in "iu"
        or not 0 <= mapping.min() <= mapping.max() < len(rows)
    ):
        raise SourceError(
            f"the mapping does not give each of the {tokens:,} tokens one of the {len(rows):,} rows"
        )
    return assemble.placed(table, mapping)


def _weights(weights: np.ndarray | None, tokens: int) -> np.ndarray | None:
    if weights is None:
        return None
    weights = arrays.as_floats(weights)
    # A search compares rows by direction, which a negative weight would turn round.
    if weights.shape != (tokens,) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise SourceError(f"the weights must be {tokens:,} finite numbers, none of them negative")
    return weights
