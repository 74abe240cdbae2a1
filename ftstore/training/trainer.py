"""`train`: a text file, through gensim's FastText, into a model file."""

import os
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import accumulate, chain, pairwise
from numbers import Integral
from typing import Any

import numpy as np

from ftstore import builder
from ftstore.builder.options import Options
from ftstore.builder.report import Report
from ftstore.errors import OptionError, SourceError, quoted
from ftstore.io.disk import Scratch, StrPath, check_target, replacing
from ftstore.io.faults import naming
from ftstore.io.lines import check_utf8, read_lines
from ftstore.model.rules import splitter, tokenize
from ftstore.sources.text import read_word_list
from ftstore.system import limits, parallel
from ftstore.system.progress import progress

METHODS = ("skipgram", "cbow")
# Training sets the shape itself, and its corpus gives the counts.
BUILD_OPTIONS = set(Options._fields) - {"dim", "buckets", "basis", "corpus", "member"}
_SENTENCE_TOKENS = 10_000  # gensim ignores the rest of a longer sentence, and does not say so
_BATCH_CHARACTERS = 1_000_000
_SPACE = re.compile("[ \t]")


def train(
    corpus: StrPath,
    target: StrPath,
    *,
    method: str = "skipgram",
    dim: int = 100,
    minn: int = 3,
    maxn: int = 6,
    buckets: int = 2_000_000,
    epochs: int = 5,
    window: int = 5,
    min_count: int = 5,
    learning_rate: float = 0.025,
    tokenizer: str | None = None,
    lower: bool | None = None,
    threads: int | None = None,
    seed: int = 1,
    save_bin: StrPath | None = None,
    **build_options: Any,
) -> Report:
    """Train on `corpus`, UTF-8 with a sentence or document on each line, and build `target`.

    maxn=0 trains words without n-grams. The file records `tokenizer` and `lower`, so that `embed` splits
    text as training did. `save_bin` also keeps the full model, in fastText's format. `build_options`
    are those of `build` but for basis, corpus and member.

    Raises OptionError, SourceError or WriteError, before the training starts wherever it can.
    """
    if method not in METHODS:
        raise OptionError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    for name, value, least, most in [
        ("dim", dim, 1, limits.MAX_DIM),
        ("minn", minn, 1 if maxn else 0, limits.MAX_NGRAM),
        ("maxn", maxn, minn if maxn else 0, limits.MAX_NGRAM),
        ("buckets", buckets, 1 if maxn else 0, limits.MAX_ROWS),
        ("epochs", epochs, 1, 10**6),
        ("window", window, 1, _SENTENCE_TOKENS),
        ("min_count", min_count, 1, 2**31 - 1),
        ("seed", seed, 0, 2**32 - 1),
    ]:
        if not isinstance(value, Integral) or not least <= value <= most:
            raise OptionError(f"{name} must be a whole number from {least:,} to {most:,}, not {value!r}")
    if not 0 < learning_rate <= 1:
        raise OptionError(f"learning_rate must be above 0 and at most 1, not {learning_rate!r}")
    if unknown := build_options.keys() - BUILD_OPTIONS:
        raise OptionError(f"train has no option {min(unknown)!r}")
    build_options |= {
        "tokenizer": tokenizer or (None if maxn else "whitespace"),
        "lower": lower,
        "threads": threads,
    }
    options = Options(**build_options, dim=dim).checked()
    splitter(tokenizer, False)  # a missing extra shows here
    listed = None if options.vocab is None else read_word_list(options.vocab)
    _check_targets(target, save_bin, [corpus] if options.vocab is None else [corpus, options.vocab])

    folder = os.path.dirname(os.path.realpath(target))
    sentences = _Sentences(corpus, tokenizer, bool(lower), Scratch(folder))
    counts = sentences.vocabulary(min_count)
    if listed is not None and not maxn and counts.keys().isdisjoint(listed):
        raise SourceError(f"{options.vocab}: no listed word is frequent enough in the corpus to get a vector")
    _rehearse(list(counts), options, dim)

    from gensim.models.fasttext import FastText, save_facebook_model

    model = FastText(
        sg=int(method == "skipgram"),
        vector_size=dim,
        min_n=minn if maxn else 1,  # gensim turns n-grams off when max_n is below min_n
        max_n=maxn,
        bucket=buckets if maxn else 0,
        epochs=epochs,
        window=window,
        min_count=min_count,
        alpha=learning_rate,
        min_alpha=learning_rate / 250,
        workers=parallel.thread_count(threads),
        seed=seed,
    )
    model.build_vocab_from_freq(counts)
    model.corpus_total_words = sentences.tokens
    with progress("training", epochs * sentences.tokens, "words") as advance:
        sentences.advance = advance
        model.train(sentences, total_words=sentences.tokens, epochs=epochs)
    if not np.isfinite(model.wv.vectors).all():
        raise OptionError(f"training diverged to NaN or infinity: lower learning_rate from {learning_rate}")
    if maxn:
        # A bucket that no word reaches still holds its random start, which would only blur unseen words.
        reached = np.zeros(buckets, bool)
        reached[np.concatenate(model.wv.buckets_word)] = True
        model.wv.vectors_ngrams[~reached] = 0
    if save_bin is not None:
        with replacing(save_bin) as file:
            save_facebook_model(model, file)
    return builder.build(model.wv, target, **build_options)


def _check_targets(target: StrPath, save_bin: StrPath | None, inputs: list[StrPath]) -> None:
    if save_bin is not None and os.path.realpath(save_bin) == os.path.realpath(target):
        raise OptionError(f"{os.fspath(target)}: the target and the full model need different names")
    for path in [target] if save_bin is None else [target, save_bin]:
        check_target(path, inputs)
        # Scratch space there fails as the write would: in a folder without permission, say.
        Scratch(os.path.dirname(os.path.realpath(path))).spool([b"\0"])


def _rehearse(words: list[str], options: Options, dim: int) -> None:
    """Build the words that must be kept, with random rows, so that a hopeless size costs no training."""
    if options.size is None:
        return
    floor = len(words) if options.min_words == "all" else min(len(words), int(options.min_words or 1))
    floor = 1 if options.vocab is not None else floor
    rows = np.random.default_rng(0).standard_normal((floor, dim), np.float32)
    with tempfile.TemporaryDirectory(prefix="ftstore-") as folder:
        kept = {name: getattr(options, name) for name in ("size", "codec", "code_bytes", "threads")}
        try:
            builder.build((words[:floor], rows), os.path.join(folder, "trial.fts"), min_words="all", **kept)
        except OptionError as error:
            raise OptionError(f"even without n-grams, {error}") from None


class _Sentences:
    """The corpus, tokenized once into scratch space and read back for each epoch.

    So a slow tokenizer runs once, a pipe works, and a fault in the file is raised here. Raised in
    gensim's reading thread, it would hang the training.
    """

    def __init__(self, path: StrPath, tokenizer: str | None, lower: bool, scratch: Scratch) -> None:
        self.name = "standard input" if path == "-" else os.fspath(path)
        self.advance: Callable[[int], object] = lambda _: None
        self._counts = Counter[str]()
        self._sizes: list[int] = []
        with progress("reading", None, "B") as advance:
            self._data = scratch.spool(self._blocks(path, tokenizer, lower, advance))
        self.tokens = self._counts.total()

    def __iter__(self) -> Iterator[list[str]]:
        for start, stop in pairwise(accumulate(self._sizes, initial=0)):
            for line in str(self._data[start:stop].data, "utf-8").split("\n"):
                tokens = line.split(" ")
                self.advance(len(tokens))
                yield tokens

    def vocabulary(self, min_count: int) -> dict[str, int]:
        """The words to train, most frequent first. The rare words' counts are let go."""
        counts, self._counts = self._counts, Counter()
        kept = Counter({word: count for word, count in counts.items() if count >= min_count})
        with naming(self.name):
            if not counts:
                raise SourceError("it holds no text")
            if len(kept) < 2:
                raise SourceError(
                    f"fewer than two of its {len(counts):,} different tokens occur {min_count:,} times; "
                    "lower min_count, or choose a tokenizer that suits the language"
                )
            longest = max(kept, key=lambda word: len(word.encode()))
            if len(longest.encode()) > limits.MAX_WORD_BYTES:
                raise SourceError(f"the token {quoted(longest)} is over {limits.MAX_WORD_BYTES:,} bytes long")
        return dict(kept.most_common())

    def _blocks(
        self, path: StrPath, tokenizer: str | None, lower: bool, advance: Callable[[int], object]
    ) -> Iterator[bytes]:
        for batch in self._batches(path):
            lines = tokenize(batch, tokenizer, lower)
            self._counts.update(chain.from_iterable(lines))
            sentences = (
                tokens[at] for tokens in lines for at in parallel.slices(len(tokens), _SENTENCE_TOKENS)
            )
            if block := "\n".join(map(" ".join, sentences)).encode():
                self._sizes.append(len(block))
                advance(len(block))
                yield block

    def _batches(self, path: StrPath) -> Iterator[list[str]]:
        """About a megabyte of text at a time, even from a corpus that is all one line."""
        batch, size = [], 0
        for number, line in enumerate(read_lines(path), 1):
            if not line.isascii():
                with naming(self.name):
                    check_utf8(line, number)
            line = line.replace("\0", " ")  # as fastText splits; in its files, a NUL ends the word
            start = 0
            while start < len(line):
                space = _SPACE.search(line, start + _BATCH_CHARACTERS)
                stop = len(line) if space is None else space.end()
                batch.append(line[start:stop])
                size, start = size + stop - start, stop
                if size >= _BATCH_CHARACTERS:
                    yield batch
                    batch, size = [], 0
        yield batch
