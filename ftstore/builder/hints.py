"""The types of a build's arguments, as users' editors show them. A test holds them to `Options`."""

from typing import Any, Literal, Protocol, TypedDict

from ftstore.io.disk import StrPath
from ftstore.model import Model
from ftstore.model.hints import Pooling, TokenizerName

CodecName = Literal["float32", "float16", "int8", "pq"]
Size = str | int | float  # "28MB", or bytes


class GensimModel(Protocol):
    """Any of gensim's models or keyed vectors, known by a method that they all inherit."""

    def add_lifecycle_event(self, *args: Any, **kwargs: Any) -> Any: ...


# The tuple is (words, vectors), or (words, vectors, counts).
AnySource = StrPath | Model | GensimModel | tuple[Any, ...]


class _CommonOptions(TypedDict, total=False):
    codec: CodecName | None
    code_bytes: int | None
    min_words: int | Literal["all"] | None
    max_words: int | None
    max_ngrams: int | None
    vocab: StrPath | None
    index: bool | None
    pooling: Pooling | None


class TrainedBuildOptions(_CommonOptions, total=False):
    """Those that `train` passes on. It sets the shape itself, and its corpus gives the counts."""

    size: Size | None


class MethodOptions(_CommonOptions, total=False):
    """Those that a method of a sweep may set. The sweep picks the size, and opens the source."""

    buckets: int | None
    dim: int | None
    basis: StrPath | None
    corpus: StrPath | None
    predict_only: bool | None
    tokenizer: TokenizerName | None
    lower: bool | None
    threads: int | None


class BuildOptions(MethodOptions, total=False):
    """All the keywords of `build`. docs/compression.md explains them."""

    size: Size | None
    member: str | None
    key: str | None
