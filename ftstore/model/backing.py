"""`Inner`: what stands behind a `Model`, and all that the package's other rooms may use of one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ftstore import kernels
from ftstore.errors import ClosedError, FormatError, OptionError, SourceError
from ftstore.format import layout
from ftstore.format.contents import Contents, Semantic, Vocabulary
from ftstore.format.mapping import MappedFile
from ftstore.io.guards import checking
from ftstore.model import description, rules
from ftstore.model.texts import Monitor


class Inner:
    """`inner(model)` gives a model's. A source that is read in place has a subclass."""

    def __init__(
        self, contents: Contents, name: str, files: tuple[Any, ...] = (), own: Contents | None = None
    ) -> None:
        self.name, self.files, self.monitor = name, files, Monitor(name)
        self.bound: kernels.Core | None = kernels.Core(contents, name, own)
        self._rules: dict[str | None, kernels.Rule] = {}
        self._fitted: Semantic | None = None

    @classmethod
    def of_files(cls, file: MappedFile, own_words: MappedFile | None) -> "Inner":
        own = None if own_words is None else own_words.stored.contents
        if own is not None and (own.overlay is None or own.overlay.base != file.stored.digest):
            raise FormatError(f"{file.name}: its own words belong to another model")
        try:
            files = (file,) if own_words is None else (file, own_words)
            made = cls(file.stored.contents, file.name, files, own)
            if file.stored.fingerprints:
                made.core.use_fingerprints(file.stored.fingerprints)
            return made
        except layout.MALFORMED as error:
            raise layout.malformed(file.name, error) from None

    @property
    def core(self) -> kernels.Core:
        """The kernels, bound to the model's arrays. Raises ClosedError."""
        if (core := self.bound) is None:
            raise ClosedError(f"{self.name}: the model is closed")
        return core

    @property
    def contents(self) -> Contents:
        return self.core.contents

    def rule(
        self,
        tokenizer: rules.AnyTokenizer | None = None,
        lower: bool | None = None,
        pooling: str | None = "mean",
        space: Semantic | None = None,
    ) -> kernels.Rule:
        """The model's text rule as the kernels take it, with what a call overrules.

        Only `pooling=None` follows the file's default. `space` takes the place of the model's own.
        """
        plain = tokenizer is None and lower is None and space is None
        if plain and (pooling is None or type(pooling) is str) and pooling in self._rules:
            return self._rules[pooling]
        rules.check_pooling(pooling)
        if space is None and (pooling or self.contents.text.pooling) == "semantic":
            space = self.semantic()
        rule = rules.resolve(self.contents, tokenizer, lower, space)
        if plain:
            self._rules[pooling] = rule
        return rule

    @property
    def pools_semantically(self) -> bool:
        """False for an .fts file that stores no semantic space."""
        is_built = any(isinstance(file, MappedFile) for file in self.files)
        return self.contents.semantic is not None or not is_built

    def semantic(self) -> Semantic:
        """The model's semantic space. A model that is no .fts file fits it on first use."""
        contents = self.contents
        self.core.require_vectors()
        if contents.semantic is not None:
            return contents.semantic
        if contents.subwords is not None:
            raise OptionError(
                f"{self.name}: a token model takes the mean of its tokens; it has no other pooling"
            )
        if not self.pools_semantically:
            raise OptionError(f"{self.name}: {description.how_to_add_semantic(contents, self.files[0].path)}")
        if self._fitted is None:
            from ftstore.model import semantic

            with checking(contents.guards):
                fitted = semantic.fit(self.core)
            self._fitted = fitted
        return self._fitted

    def check_searchable(self, span: range) -> None:
        """Comes before a search. Only a source has anything to check."""

    def lookup(self, words: Sequence[str | bytes]) -> tuple[np.ndarray, np.ndarray]:
        """The words' vectors, with zeros for those that have none, and their indexes, with -1 if unseen."""
        return self.core.vectors(words)

    def words(self, chunk: slice) -> list[str]:
        return self.core.words(chunk.start, chunk.stop)

    def counts(self, vocabulary: Vocabulary, size: int) -> np.ndarray | None:
        """Int64 counts of the model's words or labels. Words that a store's user added get zeros."""
        with checking(self.contents.guards):
            self.core.fetch(vocabulary.count_ends, vocabulary.count_values)
            stored = vocabulary.counts()
            return None if stored is None else np.pad(stored.astype(np.int64), (0, size - len(stored)))

    def open_files(self) -> tuple[Any, ...]:
        files = self.files
        if self.core and not files:
            raise TypeError(f"{self.name}: this model is not backed by a file")
        return files

    def source_path(self) -> str:
        """The file to build from, if reading it gives this model's vectors."""
        if not self.core or len(self.files) != 1:
            raise SourceError(f"{self.name}: this model is not one file; it has own words, or no file at all")
        (file,) = self.files
        if MappedFile(file.path).stored.digest != file.stored.digest:
            raise SourceError(f"{file.path}: the file has been replaced since this model was opened")
        return file.path

    def describe(self) -> dict[str, Any]:
        file, *own = self.open_files()
        facts = {"path": file.path, "size": file.size, "format_version": file.stored.version}
        own_words = sum(mapped.stored.contents.words.rows for mapped in own)
        return {**facts, "content_hash": file.stored.digest, **description.describe(self.core, own_words)}

    def close(self) -> None:
        self.bound, self.files, self._rules = None, (), {}
