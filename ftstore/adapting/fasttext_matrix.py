"""A fastText file's input matrix, by fastText's own row numbers: the words' rows, then the n-grams'."""

import numpy as np

from ftstore import kernels
from ftstore.errors import OptionError
from ftstore.format import assemble
from ftstore.format.contents import Ngrams, Table
from ftstore.kernels import building
from ftstore.model import Model, inner
from ftstore.sources.in_place import SourceInner
from ftstore.system import parallel
from ftstore.system.limits import MAX_NGRAM


class InputMatrix:
    def __init__(self, model: Model) -> None:
        contents = inner(model).contents
        if not isinstance(backing := inner(model), SourceInner) or backing.format != "fasttext":
            raise OptionError(
                f"{model.name}: only a .bin or .ftz has fastText's own rows and their numbers; load that"
            )
        self._model, self._words, self._ngrams = model, len(model), contents.ngrams
        self._order, self.rows = None, self._words
        if self._ngrams is not None:
            # A pruned file's rows, as they lie there and not in the order of their buckets.
            (tier,) = self._ngrams.table.tiers
            self._order, self.rows = tier.order, self._words + tier.rows
            table = Table((tier._replace(order=None),))
            contents = contents._replace(ngrams=Ngrams(0, 0, tier.rows, table) if tier.rows else None)
        self._stored = kernels.Core(contents._replace(raw=False, classifier=None), model.name)

    def take(self, span: range) -> np.ndarray:
        if span.start < 0 or span.stop > self.rows:
            raise IndexError(f"row {span.start} is not among the input matrix's {self.rows:,}")
        out = np.empty((len(span), inner(self._model).contents.dim), np.float32)
        for at in parallel.slices(len(span), 4096):
            rows = np.arange(span[at].start, span[at].stop)
            words = np.count_nonzero(rows < self._words)
            out[at][:words] = self._stored.rows(rows[:words])
            out[at][words:] = self._stored.bucket_rows(rows[words:] - self._words)
        return out

    def subwords(self, word: str) -> tuple[list[str], np.ndarray]:
        core = inner(self._model).core
        index = core.index(word)
        names, rows = ([word], [index]) if index >= 0 else ([], [])
        if self._ngrams is not None and core.contents.composes and word != "</s>":
            names += _ngrams_of(f"<{word}>", self._ngrams)
            found = core.find_buckets(building.ngram_buckets(assemble.pack([word]), self._ngrams)[0])
            found = found[found >= 0]
            rows += (self._words + (found if self._order is None else self._order[found])).tolist()
        return names, np.array(rows)

    def subword_id(self, subword: str) -> int:
        """As in fastText, this takes no account of pruning."""
        if self._ngrams is None:
            raise OptionError(f"{self._model.name}: this model has no n-grams")
        if not 0 < len(subword) <= MAX_NGRAM:
            raise OptionError(f"a subword has from 1 to {MAX_NGRAM} characters, not {len(subword):,}")
        hashing = self._ngrams._replace(minn=len(subword), maxn=len(subword))
        buckets = building.ngram_buckets(assemble.pack([subword]), hashing)[0]
        # Of the n-grams of that length in <subword>, the middle one is the subword itself.
        return self._words + int(buckets[len(buckets) // 2])


def _ngrams_of(word: str, ngrams: Ngrams) -> list[str]:
    """The kernels hash these without ever spelling them out."""
    return [
        word[start : start + length]
        for start in range(len(word))
        for length in range(max(ngrams.minn, 1), min(ngrams.maxn, len(word) - start) + 1)
        if length > 1 or 0 < start < len(word) - 1
    ]
