"""`train`: check the options, read the corpus, learn, and build the model file; or extend a model."""

import os
import tempfile
import time
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, Unpack, get_args, overload

import numpy as np

from ftstore import builder
from ftstore.builder.hints import AnySource, TrainedBuildOptions
from ftstore.builder.options import Options
from ftstore.builder.report import Report
from ftstore.errors import OptionError, SourceError
from ftstore.format.contents import Words
from ftstore.io.disk import StrPath, check_target
from ftstore.io.guards import check_all
from ftstore.io.scratch import Scratch
from ftstore.model.hints import TokenizerName
from ftstore.model.rules import splitter
from ftstore.sources import Source
from ftstore.sources.text import read_word_list
from ftstore.system import limits, parallel
from ftstore.tables.corpora import CorpusFormat
from ftstore.training.corpus import read_corpus
from ftstore.training.epochs import Schedule, learn
from ftstore.training.extending import ExtensionReport, extend_model
from ftstore.training.fasttext_file import write_bin
from ftstore.training.tables import as_contents, new_tables
from ftstore.training.texts import AnyCorpus, Texts

Method = Literal["skipgram", "cbow"]
METHODS: tuple[Method, ...] = get_args(Method)
_WIDEST_WINDOW = 10_000


class Settings(NamedTuple):
    """How a new model is trained, with the defaults."""

    method: Method = "skipgram"
    dim: int = 100
    minn: int = 3
    maxn: int = 6
    buckets: int = 2_000_000
    epochs: int = 5
    window: int = 5
    learning_rate: float = 0.025
    save_bin: StrPath | None = None

    def check(self) -> None:
        if self.method not in METHODS:
            raise OptionError(f"method must be one of {', '.join(METHODS)}, not {self.method!r}")
        _check_whole("dim", self.dim, 1, limits.MAX_DIM)
        _check_whole("minn", self.minn, 1 if self.maxn else 0, limits.MAX_NGRAM)
        _check_whole("maxn", self.maxn, self.minn if self.maxn else 0, limits.MAX_NGRAM)
        _check_whole("buckets", self.buckets, 1 if self.maxn else 0, limits.MAX_ROWS)
        _check_whole("epochs", self.epochs, 1, 10**6)
        _check_whole("window", self.window, 1, _WIDEST_WINDOW)
        if not isinstance(self.learning_rate, Real) or not 0 < self.learning_rate <= 1:
            raise OptionError(f"learning_rate must be above 0 and at most 1, not {self.learning_rate!r}")


def _check_whole(name: str, value: object, least: int, most: int) -> None:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise OptionError(f"{name} must be a whole number from {least:,} to {most:,}, not {value!r}")


@overload
def train(
    corpus: AnyCorpus,
    target: StrPath,
    *,
    extend: None = None,
    column: str | None = None,
    format: CorpusFormat | None = None,
    delimiter: str | None = None,
    quoting: bool = True,
    min_count: int = 5,
    tokenizer: TokenizerName | None = None,
    lower: bool | None = None,
    threads: int | None = None,
    seed: int = 1,
    method: Method | None = None,
    dim: int | None = None,
    minn: int | None = None,
    maxn: int | None = None,
    buckets: int | None = None,
    epochs: int | None = None,
    window: int | None = None,
    learning_rate: float | None = None,
    save_bin: StrPath | None = None,
    **build_options: Unpack[TrainedBuildOptions],
) -> Report: ...


@overload
def train(
    corpus: AnyCorpus,
    target: StrPath,
    *,
    extend: AnySource,
    column: str | None = None,
    format: CorpusFormat | None = None,
    delimiter: str | None = None,
    quoting: bool = True,
    min_count: int = 5,
    tokenizer: TokenizerName | None = None,
    lower: bool | None = None,
    threads: int | None = None,
    seed: int = 1,
) -> ExtensionReport: ...


def train(
    corpus: AnyCorpus,
    target: StrPath,
    *,
    extend: AnySource | None = None,
    column: str | None = None,
    format: CorpusFormat | None = None,
    delimiter: str | None = None,
    quoting: bool = True,
    min_count: int = 5,
    tokenizer: TokenizerName | None = None,
    lower: bool | None = None,
    threads: int | None = None,
    seed: int = 1,
    method: Method | None = None,
    dim: int | None = None,
    minn: int | None = None,
    maxn: int | None = None,
    buckets: int | None = None,
    epochs: int | None = None,
    window: int | None = None,
    learning_rate: float | None = None,
    save_bin: StrPath | None = None,
    **build_options: Unpack[TrainedBuildOptions],
) -> Report | ExtensionReport:
    """Train on `corpus`, and build `target`.

    `corpus` is a UTF-8 file with a sentence or document on each line, a table, or a folder or pattern of
    those. It may also be a data frame, a column, or any iterable of texts or of token lists, which is read
    once. Of a table, `column` holds the text. A file's suffix tells whether it is CSV, TSV, JSON Lines or
    Parquet, unless `format` does. Tokens that start with __label__ are left out.

    The defaults are skipgram, dim=100, minn=3, maxn=6, buckets=2_000_000, epochs=5, window=5 and
    learning_rate=0.025. maxn=0 trains words without n-grams. The file records `tokenizer` and `lower`, so
    that `embed` splits text as training did. `save_bin` also keeps the full model, in fastText's format.
    `build_options` are those of `build` but for basis, corpus, member and predict_only.

    With `extend`, which is any source of word vectors, `target` is that model with the corpus's new words
    added, and no other vector changes. The options from `method` on are then refused.

    Raises OptionError, SourceError or WriteError, before the training starts wherever it can.
    """
    _check_whole("min_count", min_count, 1, 2**31 - 1)
    _check_whole("seed", seed, 0, 2**32 - 1)
    if unknown := build_options.keys() - TrainedBuildOptions.__annotations__.keys():
        raise OptionError(f"train has no option {min(unknown)!r}")
    values = (method, dim, minn, maxn, buckets, epochs, window, learning_rate, save_bin)
    settings = _given(dict(zip(Settings._fields, values, strict=True)))
    texts = Texts(corpus, column, format, delimiter, quoting)
    if extend is None:
        keywords = {**build_options, "tokenizer": tokenizer, "lower": lower, "threads": threads}
        return _train_anew(texts, target, Settings(**settings), min_count, seed, keywords)

    if needless := [*settings, *_given(build_options)]:
        raise OptionError(f"{needless[0]} does not apply with extend, which keeps the model as it is")
    Options(tokenizer=tokenizer, lower=lower, threads=threads).checked()
    _check_targets(target, None, texts.files)
    return extend_model(
        extend,
        texts,
        target,
        min_count=min_count,
        tokenizer=tokenizer,
        lower=lower,
        threads=threads,
        seed=seed,
    )


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _train_anew(
    texts: Texts, target: StrPath, settings: Settings, min_count: int, seed: int, keywords: dict[str, Any]
) -> Report:
    """`keywords` are for the build."""
    settings.check()
    method, dim, minn, maxn, buckets, epochs, window, learning_rate, save_bin = settings
    tokenizer, lower, threads = keywords["tokenizer"], keywords["lower"], keywords["threads"]
    keywords = keywords | {"tokenizer": tokenizer or (None if maxn else "whitespace")}
    options = Options(**keywords, dim=dim).checked()
    splitter(tokenizer, False)  # a missing extra shows here
    if options.vocab is not None and not os.path.isfile(options.vocab):
        stream = options.vocab == "-" or os.path.exists(options.vocab)
        cause = "it is read twice, so it must be a file" if stream else "no such file"
        raise SourceError(f"{os.fspath(options.vocab)}: {cause}")
    _check_targets(target, save_bin, texts.files if options.vocab is None else [*texts.files, options.vocab])

    started, scratch = time.perf_counter(), Scratch(os.path.dirname(os.path.realpath(target)))
    text = read_corpus(texts, tokenizer, bool(lower), min_count, scratch)
    if options.vocab is not None:
        known = {word.decode("utf-8", "surrogateescape") for word in text.words.each()}
        if known.isdisjoint(read_word_list(options.vocab, known)) and not maxn:
            cause = "no listed word is frequent enough in the corpus to get a vector"
            raise SourceError(f"{options.vocab}: {cause}")
    _rehearse(text.words, options, dim)

    rng = np.random.default_rng(seed)
    schedule = Schedule(method, int(window), int(epochs), float(learning_rate))
    tables = new_tables(text.words, int(dim), int(minn), int(maxn), int(buckets), rng)
    learn(tables, text, schedule, parallel.thread_count(threads), rng)
    seconds = time.perf_counter() - started
    check_all(scratch.guards)
    if save_bin is not None:
        write_bin(save_bin, tables, text, schedule, min_count)
    size = 4 * tables.dim * (text.words.size + len(tables.buckets)) + text.words.data.size
    contents = as_contents(tables, text.words, text.counts)._replace(guards=tuple(scratch.guards))
    source = Source(contents, texts.name, "trained", size, remarks=texts.remarks)
    del text, tables  # the build needs neither the scratch space nor the output rows
    return builder.build(source, target, **keywords)._replace(training_seconds=seconds)


def _check_targets(target: StrPath, save_bin: StrPath | None, inputs: Sequence[StrPath]) -> None:
    if save_bin is not None and os.path.realpath(save_bin) == os.path.realpath(target):
        raise OptionError(f"{os.fspath(target)}: the target and the full model need different names")
    for path in [target] if save_bin is None else [target, save_bin]:
        check_target(path, inputs)
        # Scratch space there fails as the write would: in a folder without permission, say.
        Scratch(os.path.dirname(os.path.realpath(path))).spool([b"\0"])


def _rehearse(words: Words, options: Options, dim: int) -> None:
    """Build the words that must be kept, with random rows, so that a hopeless size costs no training."""
    if options.size is None:
        return
    floor = words.size if options.min_words == "all" else min(words.size, int(options.min_words or 1))
    floor = 1 if options.vocab is not None else floor
    rows = np.random.default_rng(0).standard_normal((floor, dim), np.float32)
    with tempfile.TemporaryDirectory(prefix="ftstore-") as folder:
        kept = {
            name: getattr(options, name)
            for name in ("size", "codec", "code_bytes", "threads", "pooling", "index")
        }
        try:
            builder.build(
                ([words.at(i) for i in range(floor)], rows),
                os.path.join(folder, "trial.fts"),
                min_words="all",
                **kept,
            )
        except OptionError as error:
            raise OptionError(f"even without n-grams, {error}") from None
