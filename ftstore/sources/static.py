"""Tables of subword tokens: model2vec, sentence-transformers' StaticEmbedding, and WordLlama.

model2vec's files hold `embeddings`, perhaps with `weights` and `mapping`, beside tokenizer.json and
config.json. It cuts a text to `max_length` times the median token length, and then to `max_length` tokens.
The other two hold `embedding.weight`. WordLlama's NAME_256.safetensors has NAME_tokenizer_config.json beside
it or in ../tokenizers. None of the three adds special tokens.
"""

import os
import posixpath
import re
from collections.abc import Callable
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

__all__ = ["CONFIG", "matches", "read", "refuse_transformer", "tables_in"]

CONFIG = "config.json"
_MODEL2VEC_TOKENS = 512  # its limit where the config has none
_LAYER_COUNT = re.compile(r"(n|num)_(\w+_)?layers?|encoder_layers")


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


def refuse_transformer(find: Callable[[str], Blob], config_path: str, model_name: str) -> None:
    """Tell a transformer by its config, so that its weights need not be fetched."""
    try:
        config = read_json(find(config_path), dict)
    except SourceError:  # most models have no config, and those that need one report its faults
        return
    # A model of text and images has a config for each.
    keys = [*config, *(key for part in config.values() if isinstance(part, dict) for key in part)]
    if config.get("model_type", "model2vec") != "model2vec" and any(map(_LAYER_COUNT.fullmatch, keys)):
        raise SourceError(
            "it is a transformer, not a static model. Install 'model2vec[distill]', distil it, and use the "
            "folder 'distilled': from model2vec.distill import distill; "
            f"distill(model_name={model_name!r}).save_pretrained('distilled')"
        )


def read(blob: Blob, model2vec_config: dict[str, Any] | None = None) -> Source:
    """model2vec opens sentence-transformers' folders too, by its own rule. `model2vec_config` asks for it."""
    # The compiler is large, and no other format needs it.
    from ftstore.sources.subwords.probe import checked_tokenizer

    tensors, folder = Tensors(blob), _Folder(blob)
    key = next((name for name in ("embeddings", "embedding.weight") if name in tensors), None)
    if key is None:
        refuse_transformer(blob.find, posixpath.join(folder.path, CONFIG), folder.path or ".")
        raise SourceError(
            "it is a safetensors file, but not a static model: it has no 'embeddings' or 'embedding.weight'; "
            "for another table, read it in Python and pass (words, vectors)"
        )
    rows = tensors[key]
    llama = re.sub(r"(_\d+)?(_binary)?\.\w+$", "", folder.table_name) + "_tokenizer_config.json"
    name, spec = folder.first(dict, "tokenizer.json", llama, f"../tokenizers/{llama}")
    if spec is None:
        raise SourceError("a static model needs its tokenizer.json beside it")
    config = folder.first(dict, CONFIG)[1] if key == "embeddings" else None
    with naming(name):
        tokens, tokenizer = checked_tokenizer(spec)
    if config is not None:
        format, rule = "model2vec", _model2vec_rule(config, tokens)
    elif name == "tokenizer.json":
        format, (modules, settings) = "sentence-transformers", _transformers_settings(folder)
        if model2vec_config is None:
            rule, rows = _transformers_rule(modules, settings, spec), _truncated(rows, settings)
        else:
            rule = _model2vec_rule(model2vec_config, tokens)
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


def _transformers_settings(folder: _Folder) -> tuple[list[str], dict[str, Any]]:
    """The kinds of a sentence-transformers model's modules, and its config."""
    modules = folder.first(list, "modules.json")[1]
    above = "../" if modules is None and folder.path.endswith("StaticEmbedding") else ""
    kinds = [
        str(module.get("type") if isinstance(module, dict) else module).rpartition(".")[2]
        for module in (folder.first(list, "../modules.json")[1] if above else modules) or ()
    ]
    if others := [kind for kind in kinds if kind not in ("StaticEmbedding", "Normalize")]:
        raise SourceError(f"modules.json has the module {quoted(others[0])}, which ftstore does not run")
    return kinds, folder.first(dict, above + "config_sentence_transformers.json")[1] or {}


def _truncated(rows: np.ndarray, settings: dict[str, Any]) -> np.ndarray:
    dim = settings.get("truncate_dim")
    if dim is not None and not (type(dim) is int and dim > 0):
        raise SourceError(f"truncate_dim must be a whole number above 0 or null, not {quoted(str(dim))}")
    return rows[..., :dim]


def _transformers_rule(modules: list[str], settings: dict[str, Any], spec: dict[str, Any]) -> dict[str, Any]:
    prompts = settings.get("prompts")
    if isinstance(prompts, dict) and prompts.get(str(settings.get("default_prompt_name"))):
        raise SourceError(
            "it puts a default prompt before each text, which ftstore does not do; set default_prompt_name "
            "to null in config_sentence_transformers.json, and put the prompt before your texts"
        )
    truncation = spec.get("truncation") or {}
    if not isinstance(truncation, dict) or truncation.get("direction", "Right") != "Right":
        raise SourceError(
            "ftstore cannot match this tokenizer's truncation, which does not keep a text's start"
        )
    return {
        "max_tokens": _token_limit(truncation.get("max_length"), "tokenizer.json"),
        "normalize": "Normalize" in modules,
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
