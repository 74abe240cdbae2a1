"""`train`: check the options, read the corpus, learn, and build the model file."""

import os
import tempfile
import time
from numbers import Integral, Real
from typing import Any, Literal, Unpack, get_args

import numpy as np

from ftstore import builder
from ftstore.builder.hints import TrainedBuildOptions
from ftstore.builder.options import Options
from ftstore.builder.report import Report
from ftstore.errors import OptionError, SourceError
from ftstore.format.contents import Words
from ftstore.io.disk import Scratch, StrPath, check_target
from ftstore.io.guards import check_all
from ftstore.model.hints import TokenizerName
from ftstore.model.rules import splitter
from ftstore.sources import Source
from ftstore.sources.text import read_word_list
from ftstore.system import limits, parallel
from ftstore.tables.corpora import CorpusFormat
from ftstore.training.corpus import read_corpus
from ftstore.training.epochs import Schedule, learn
from ftstore.training.fasttext_file import write_bin
from ftstore.training.tables import as_contents, new_tables
from ftstore.training.texts import AnyCorpus, Texts

Method = Literal["skipgram", "cbow"]
METHODS: tuple[Method, ...] = get_args(Method)
_WIDEST_WINDOW = 10_000


def train(
    corpus: AnyCorpus,
    target: StrPath,
    *,
    column: str | None = None,
    format: CorpusFormat | None = None,
    delimiter: str | None = None,
    quoting: bool = True,
    method: Method = "skipgram",
    dim: int = 100,
    minn: int = 3,
    maxn: int = 6,
    buckets: int = 2_000_000,
    epochs: int = 5,
    window: int = 5,
    min_count: int = 5,
    learning_rate: float = 0.025,
    tokenizer: TokenizerName | None = None,
    lower: bool | None = None,
    threads: int | None = None,
    seed: int = 1,
    save_bin: StrPath | None = None,
    **build_options: Unpack[TrainedBuildOptions],
) -> Report:
    """Train on `corpus`, and build `target`.

    `corpus` is a UTF-8 file with a sentence or document on each line, a table, or a folder or pattern of
    those. It may also be a data frame, a column, or any iterable of texts or of token lists, which is read
    once. Of a table, `column` holds the text. A file's suffix tells whether it is CSV, TSV, JSON Lines or
    Parquet, unless `format` does. Tokens that start with __label__ are left out.

    maxn=0 trains words without n-grams. The file records `tokenizer` and `lower`, so that `embed` splits
    text as training did. `save_bin` also keeps the full model, in fastText's format. `build_options`
    are those of `build` but for basis, corpus, member and predict_only.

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
        ("window", window, 1, _WIDEST_WINDOW),
        ("min_count", min_count, 1, 2**31 - 1),
        ("seed", seed, 0, 2**32 - 1),
    ]:
        if not isinstance(value, Integral) or not least <= value <= most:
            raise OptionError(f"{name} must be a whole number from {least:,} to {most:,}, not {value!r}")
    if not isinstance(learning_rate, Real) or not 0 < learning_rate <= 1:
        raise OptionError(f"learning_rate must be above 0 and at most 1, not {learning_rate!r}")
    if unknown := build_options.keys() - TrainedBuildOptions.__annotations__.keys():
        raise OptionError(f"train has no option {min(unknown)!r}")
    keywords: dict[str, Any] = {
        **build_options,
        "tokenizer": tokenizer or (None if maxn else "whitespace"),
        "lower": lower,
        "threads": threads,
    }
    options = Options(**keywords, dim=dim).checked()
    texts = Texts(corpus, column, format, delimiter, quoting)
    splitter(tokenizer, False)  # a missing extra shows here
    if options.vocab is not None and not os.path.isfile(options.vocab):
        stream = options.vocab == "-" or os.path.exists(options.vocab)
        cause = "it is read twice, so it must be a file" if stream else "no such file"
        raise SourceError(f"{os.fspath(options.vocab)}: {cause}")
    _check_targets(
        target, save_bin, [*texts.files] if options.vocab is None else [*texts.files, options.vocab]
    )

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


def _check_targets(target: StrPath, save_bin: StrPath | None, inputs: list[StrPath]) -> None:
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
