"""LangChain's `Embeddings`, over a model or a store."""

import os
from typing import Any, TypedDict, Unpack

from ftstore import opening
from ftstore.errors import MissingExtraError
from ftstore.io.disk import StrPath
from ftstore.model import Model, Pooling, Tokenizer, inner
from ftstore.store import Store
from ftstore.store.catalog import CATALOG

try:
    from langchain_core import embeddings
except ImportError:
    raise MissingExtraError.naming("ftstore.langchain", "langchain") from None


class EmbedOptions(TypedDict, total=False):
    """Those of `Model.embed`, or for a store, `languages` and `threads`."""

    tokenizer: Tokenizer | None
    lower: bool | None
    pooling: Pooling | None
    normalize: bool
    languages: str | None
    threads: int | None


class Embeddings(embeddings.Embeddings):
    """Unit vectors for search. `source` is a Model, a Store, or the path of either.

    `options` are those of its `embed`. Word vectors pool semantically unless they say otherwise, and a
    store puts all its languages into one space.
    """

    def __init__(self, source: Model | Store | StrPath, **options: Unpack[EmbedOptions]) -> None:
        if not isinstance(source, Model | Store):
            is_store = os.path.exists(os.path.join(source, CATALOG))
            source = Store(source, read_only=True) if is_store else opening.open(source)
        defaults: dict[str, Any] = {}
        if isinstance(source, Model):
            of_words = inner(source).contents.subwords is None
            defaults = {"pooling": "semantic" if of_words else "mean", "normalize": True}
        self.source: Model | Store = source
        self.options: dict[str, Any] = {**defaults, **options}
        # A wrong option, or a source that cannot do this, should fail here and not in a chain.
        self.embed_documents([])

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return self.source.embed(texts, **self.options).tolist()

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]
