"""model2vec's `StaticModel` over a mapped file: `from ftstore.model2vec import StaticModel`."""

import hashlib
import os
from enum import Enum
from functools import partial
from pathlib import Path
from types import EllipsisType
from typing import Any, Literal, NamedTuple, Self, overload

import numpy as np

import ftstore
from ftstore import kernels
from ftstore.adapting.common import as_model, lacking
from ftstore.errors import OptionError, SourceError
from ftstore.io.blobs import local_file, read_json
from ftstore.io.disk import StrPath
from ftstore.io.faults import naming
from ftstore.io.scratch import Scratch
from ftstore.io.stamps import stamp
from ftstore.io.urls import is_on_hub
from ftstore.model import Model, embed_by, inner, rules
from ftstore.model.geometry import unit_rows
from ftstore.model.hints import Float32Array, ManyTexts, OneText
from ftstore.model.texts import as_texts
from ftstore.system.caching import cached_property

MaxLength = int | EllipsisType | None  # `...` is the model's own limit, and None is no limit
Precision = Literal["float64", "float32", "float16", "int8"] | Enum  # the enum is model2vec's DType

_FILES = ("*.json", "*.safetensors")
_AS_THE_SOURCE = 1 << 60  # a size that the source's own values fit


class _Layout(NamedTuple):
    config: str
    table: str = "model.safetensors"
    tokenizer: str = "tokenizer.json"


# The folders that model2vec opens, in the order in which it tries them.
_LAYOUTS = (
    _Layout("config.json"),
    _Layout("config_sentence_transformers.json"),
    _Layout(
        "config_sentence_transformers.json",
        "0_StaticEmbedding/model.safetensors",
        "0_StaticEmbedding/tokenizer.json",
    ),
)


@lacking(
    dict.fromkeys(("save_pretrained", "push_to_hub"), "the .fts file is the saved model; copy that")
    | dict.fromkeys(("tokenizer", "rust_tokenizer"), "the tokenizer runs from the file; call tokenize")
    | {
        "base_model_name language": "the model card is not read",
        "embedding_dtype": "vectors are float32; model.model.info() gives the stored codec",
        "weights token_mapping": "`embedding` has every token's row, with its weight",
    }
)
class StaticModel:
    def __init__(
        self,
        model: Model | StrPath,
        normalize: bool | None = None,
        max_length: MaxLength = ...,
        dimensionality: int | None = None,
    ) -> None:
        """`model` is an open token model or its .fts file. The other values default to the source's."""
        self.model = as_model(model)
        own = inner(self.model).contents.subwords
        if own is None:
            raise OptionError(f"{self.model.name}: this is not a token model; use ftstore.open")
        if dimensionality is not None and not 0 < dimensionality <= self.model.dim:
            raise OptionError(f"dimensionality must be from 1 to {self.model.dim}, not {dimensionality}")
        self.dim = dimensionality or self.model.dim
        self.normalize = own.normalize if normalize is None else normalize
        self.max_length: int | None = own.max_tokens if max_length is ... else max_length
        self.median_token_length = own.token_characters or None
        self.unk_token_id = None if own.unknown < 0 else own.unknown
        self._config: dict[str, Any] = {}

    @classmethod
    def from_pretrained(
        cls,
        path: StrPath,
        token: str | None = None,
        normalize: bool | None = None,
        subfolder: str | None = None,
        quantize_to: Precision | None = None,
        dimensionality: int | None = None,
        vocabulary_quantization: int | None = None,
        max_length: MaxLength = ...,
        force_download: bool = True,
    ) -> Self:
        """Open an .fts file; or a folder or a repository of the Hub, which is built once into a cache."""
        if vocabulary_quantization is not None:
            raise OptionError("vocabulary_quantization is not offered; ftstore.build with a size does better")
        is_local = os.fspath(path).startswith((".", "/", "~")) or os.fspath(path).endswith(".fts")
        if is_local and not os.path.exists(path):
            raise SourceError(f"{os.fspath(path)}: there is no such file or folder")
        if os.path.isfile(path):
            return cls(path, normalize, max_length, dimensionality)
        if os.path.isdir(path):
            folder = Path(path, subfolder or "")
        else:
            with naming(os.fspath(path)):
                folder = _fetched(os.fspath(path), token, subfolder or "", force_download)
        built = _built(folder, getattr(quantize_to, "value", quantize_to))
        model = cls(built, normalize, max_length, dimensionality)
        model._config = _config_of(folder)
        return model

    @property
    def config(self) -> dict[str, Any]:
        """The folder's config, with the values that are in force."""
        self._config.update(hidden_dim=self.dim, normalize=self.normalize, max_length=self.max_length)
        return self._config

    @cached_property
    def tokens(self) -> tuple[str, ...]:
        return tuple(self.model)

    @property
    def embedding(self) -> Float32Array:
        """A copy of every token's row, with its weight, as float32."""
        return inner(self.model).core.rows(np.arange(len(self.model)))[:, : self.dim]

    def _rule(self, max_length: int | None, normalize: bool = False) -> kernels.Rule:
        if max_length is not None and max_length < 0:
            raise OptionError(f"max_length must be None or at least 0, not {max_length}")
        rule = rules.resolve(inner(self.model).contents)
        rule.token_rule = max_length, normalize
        return rule

    def tokenize(self, sentences: ManyTexts) -> list[list[int]]:
        """The ids that `encode` averages."""
        return kernels.tokenize(
            inner(self.model).core, as_texts(sentences), self._rule(self.max_length), True
        )

    def encode(
        self,
        sentences: OneText | ManyTexts,
        *,
        max_length: MaxLength = ...,
        normalize: bool | None = None,
        **_: object,
    ) -> Float32Array:
        """float32 (dim,) for one string, else (n, dim). Options about batches and progress are ignored."""
        normalize, whole = self.normalize if normalize is None else normalize, self.dim == self.model.dim
        rule = self._rule(self.max_length if max_length is ... else max_length, normalize and whole)
        vectors = embed_by(self.model, rule, sentences)
        if whole:
            return vectors
        vectors = vectors[..., : self.dim].copy()
        return unit_rows(np.atleast_2d(vectors)).reshape(vectors.shape) if normalize else vectors

    @overload
    def encode_as_sequence(  # type: ignore[overload-overlap]
        self, sentences: str, *, max_length: int | None = None, **_: object
    ) -> Float32Array: ...

    @overload
    def encode_as_sequence(
        self, sentences: ManyTexts, *, max_length: int | None = None, **_: object
    ) -> list[Float32Array]: ...

    def encode_as_sequence(
        self, sentences: str | ManyTexts, *, max_length: int | None = None, **_: object
    ) -> Float32Array | list[Float32Array]:
        """Each token's row: (tokens, dim) for one string, else a list of those."""
        core, one = inner(self.model).core, isinstance(sentences, str)
        found = kernels.tokenize(
            core, [sentences] if one else as_texts(sentences), self._rule(max_length), True
        )
        rows = [core.rows(ids)[:, : self.dim] for ids in found]
        return rows[0] if one else rows


def _layout_of(folder: Path) -> _Layout | None:
    return next((layout for layout in _LAYOUTS if all((folder / name).exists() for name in layout)), None)


def _config_of(folder: Path) -> dict[str, Any]:
    if (layout := _layout_of(folder)) is None:
        return {}
    path = os.fspath(folder / layout.config)
    with naming(path):
        return read_json(local_file(path, Scratch(), []), dict)


def _fetched(name: str, token: str | None, subfolder: str, force_download: bool) -> Path:
    """The model's folder in the cache of the Hub's client."""
    from ftstore.io.hub import Address, client, parse_address
    from ftstore.sources import static

    address = parse_address(name) if is_on_hub(name) else Address(name)
    prefix = "".join(f"{part.strip('/')}/" for part in (address.path, subfolder) if part)
    where = {"repo_id": address.repo, "repo_type": address.kind, "revision": address.revision}
    with client() as hub:
        if not force_download:
            for layout in _LAYOUTS:
                cached = [hub.try_to_load_from_cache(filename=prefix + file, **where) for file in layout]
                if all(isinstance(path, str) for path in cached):
                    return Path(cached[0]).parent

        def download(*patterns: str) -> Path:
            allowed = [prefix + pattern for pattern in patterns]
            return Path(hub.snapshot_download(token=token, allow_patterns=allowed, **where), prefix)

        config = os.fspath(download(static.CONFIG) / static.CONFIG)
        static.refuse_transformer(partial(local_file, scratch=Scratch(), opened=[]), config, address.repo)
        return download(*_FILES)


def _source(folder: Path, scratch: Scratch) -> Any:
    from ftstore.sources import open_source, static

    layout = _layout_of(folder)
    if layout is not None and (folder / "config_sentence_transformers.json").exists():
        config = _config_of(folder)
        with naming(os.fspath(folder)):
            table = local_file(os.fspath(folder / layout.table), scratch, [])
            if static.matches(table.head):
                return static.read(table, config)._replace(name=os.fspath(folder))
    return open_source(folder, scratch)


def _built(folder: Path, codec: Any) -> Path:
    """The cached file for this state of the folder."""
    if not folder.is_dir():
        raise SourceError(f"{folder}: there is no such folder")
    files = sorted(file for name in _FILES for depth in ("", "*/") for file in folder.glob(depth + name))
    state = [(str(file.resolve()), (now := stamp(file)).size, now.written) for file in files]
    key = hashlib.sha256(ascii((ftstore.__version__, codec, state)).encode()).hexdigest()[:32]
    target = Path(
        os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ftstore", "model2vec", f"{key}.fts"
    )
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        source = _source(folder, Scratch(os.fspath(target.parent)))
        if codec is None:
            ftstore.build(source, target, size=_AS_THE_SOURCE)
        else:
            ftstore.build(source, target, codec="float32" if codec == "float64" else codec)
    return target
