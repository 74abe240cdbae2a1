"""The first stage: checks a source, applies `vocab`, `buckets`, `dim` and `basis`, and finds shared rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ftstore import kernels
from ftstore.builder.candidates import UNKNOWN_USE, Candidates, Policy, Workspace
from ftstore.builder.options import Options
from ftstore.errors import FormatError, OptionError, SourceError
from ftstore.format import assemble
from ftstore.format.contents import Contents, Ngrams
from ftstore.format.mapping import MappedFile
from ftstore.io.disk import StrPath
from ftstore.io.guards import checking
from ftstore.io.scratch import Scratch
from ftstore.kernels import building
from ftstore.model import Model, inner
from ftstore.model.frequencies import whole_vocabulary
from ftstore.model.geometry import lengths, unit_rows
from ftstore.model.rules import overruled
from ftstore.quality import samples
from ftstore.sources import Source
from ftstore.sources.text import read_word_list
from ftstore.system import parallel
from ftstore.system.progress import progress

_MOST_THREADS = 8  # each one holds blocks of rows, so this bounds the memory
_LEAST_SHARING = 0.05  # fewer repeats save less than it costs to say where each word's row is
_TRAINED = 1.25  # times a row's length at fastText's start, where most buckets of a small corpus stay
_IDLE_USE = 1e-3  # of a bucket that no stored word reads, so that it counts only among its like
_AXES_SAMPLE = 40_000  # rows behind the SVD; an estimate


def prepare(source: Source, options: Options, policy: Policy, notes: dict, scratch: Scratch) -> Candidates:
    text = overruled(source.text_rule, options.tokenizer, options.lower)
    contents = source.contents._replace(
        text=text, notes=notes, subwords=None, scores=None, predict_only=False
    )
    _check_options(options, contents, source.name)
    if not contents.composes and not policy.word_ngrams:
        contents = contents._replace(ngrams=None)  # nothing could reach those buckets
    threads = options.threads or min(parallel.thread_count(None), _MOST_THREADS)
    work = Workspace(scratch, threads, parallel.block_rows(contents.dim))
    original, words = Model.over(contents, source.name), whole_vocabulary(contents).words
    core, fingerprints = inner(original).core, _fingerprints(original, work)
    subwords = source.contents.subwords
    use = samples.use_of(original, options.corpus if subwords is None else None)
    bucket_lengths = _check_buckets_and_labels(original, work)
    options = _without_idle_limits(options, contents, bucket_lengths)
    candidates = Candidates(
        options=options,
        policy=policy,
        work=work,
        contents=contents,
        original=original,
        source_use=use,
        trained_rows=words.size + int((bucket_lengths > _TRAINED / np.sqrt(3 * contents.dim)).sum()),
        words=words,
        counts=contents.vocabulary.counts(),
        use=use,
        hashed=core,
        bucket_lengths=bucket_lengths,
        subwords=subwords,
    )
    candidates = _reshaped(candidates)
    if options.max_words is not None and not use.known:
        raise OptionError(f"{source.name}: max_words cannot choose: {UNKNOWN_USE}")
    if contents.composes or not policy.by_direction:
        return candidates
    return _with_shared_rows(
        candidates, fingerprints if candidates.listed is None else fingerprints[candidates.listed]
    )


def _reshaped(candidates: Candidates) -> Candidates:
    """After `vocab`, `buckets`, and `basis` or `dim`."""
    options, ngrams = candidates.options, candidates.contents.ngrams
    if options.vocab is not None:
        candidates = _only_listed(candidates, read_word_list(options.vocab, candidates.original))
    if options.buckets is not None and ngrams is not None:
        candidates = _rehashed(candidates, ngrams, options.buckets)
    if options.basis is not None:
        axes = _borrowed_axes(candidates, options.basis)
        return replace(candidates.on_axes(axes), options=options._replace(dim=len(axes)))
    if options.dim is not None:
        return candidates.on_axes(_principal_axes(candidates)[: options.dim])
    return candidates


def _check_options(options: Options, contents: Contents, name: str) -> None:
    if not contents.word_count:
        raise SourceError(f"{name}: the model has no words")
    if options.dim is not None and options.dim > contents.dim:
        raise OptionError(f"dim is {options.dim}, but {name} has only {contents.dim} dimensions")
    if options.code_bytes is not None and options.code_bytes > contents.dim:
        raise OptionError(f"code_bytes is too long: {name} has only {contents.dim} dimensions")
    if options.buckets is not None:
        slots = 0 if contents.ngrams is None else contents.ngrams.slots
        if options.buckets > slots:
            raise OptionError(f"buckets is {options.buckets:,}, but {name} has only {slots:,}")
        if contents.ngrams is not None and (contents.ngrams.fold or not contents.ngrams.count_missing):
            raise OptionError(f"{name} is already rehashed or cut off: rehash the original model")


def _without_idle_limits(options: Options, contents: Contents, bucket_lengths: np.ndarray) -> Options:
    """A limit that the source already meets asks for nothing."""
    buckets = max(int((bucket_lengths > 0).sum()), contents.ngrams is not None)
    idle = {
        "max_words": (options.max_words or 0) >= contents.word_count,
        "max_ngrams": (options.max_ngrams or 0) >= buckets,
        "buckets": options.buckets == len(bucket_lengths),
        "dim": options.dim == contents.dim and options.basis is None,
    }
    cleared: dict[str, Any] = {name: None for name, is_idle in idle.items() if is_idle}
    return options._replace(**cleared)


def _check_buckets_and_labels(model: Model, work: Workspace) -> np.ndarray:
    """Returns the buckets' lengths."""
    core, ngrams = inner(model).core, inner(model).contents.ngrams
    bucket_lengths = np.zeros(0)
    if ngrams is not None:
        bucket_lengths = _checked_lengths(model, work, "bucket", ngrams.slots, core.bucket_rows)
    if model.labels:
        labels = core.label_rows()
        _checked_lengths(model, work, "label", len(labels), labels.__getitem__)
    return bucket_lengths


def _checked_lengths(model: Model, work: Workspace, kind: str, size: int, rows: Callable) -> np.ndarray:
    found = np.concatenate(work.in_blocks(f"reading {kind}s", size, lambda picks: lengths(rows(picks))))
    if len(bad := np.flatnonzero(~np.isfinite(found))):
        place = repr(inner(model).core.word(bad[0])) if kind == "word" else bad[0]
        raise SourceError(f"{model.name}: the vector of {kind} {place} holds NaN or infinity")
    return found


def _fingerprints(model: Model, work: Workspace) -> np.ndarray:
    """Check the words' rows, and give each a number that equal rows have in common."""
    fingerprints = np.zeros(len(model), np.uint64)

    def rows(picks: np.ndarray) -> np.ndarray:
        values = inner(model).core.rows(picks)
        bits = values.view(np.uint32)[:, :: values.shape[1] // 16 + 1].astype(np.uint64)
        fingerprints[picks] = bits @ np.cumprod(np.full(bits.shape[1], 0x9E3779B97F4A7C15, np.uint64))
        return values

    return fingerprints + _checked_lengths(model, work, "word", len(model), rows).view(np.uint64)


def _only_listed(candidates: Candidates, listed: list[str]) -> Candidates:
    core, use, name = candidates.core, candidates.use, candidates.original.name
    listed = listed + [w for w in candidates.policy.required_words if core.index(w) >= 0 and w not in listed]

    def look_up(picks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        vectors, indexes = core.vectors([listed[i] for i in picks])
        found = (indexes >= 0) | (lengths(vectors) > 0)
        return picks[found], indexes[found]

    parts = candidates.work.in_blocks("reading listed words", len(listed), look_up)
    if not any(len(kept) for kept, _ in parts):
        raise SourceError(f"{candidates.options.vocab}: no listed word has a vector in {name}")
    kept, indexes = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(np.where(indexes >= 0, indexes, candidates.words.size), kind="stable")
    kept, indexes = kept[order], indexes[order]
    shares = np.where(indexes >= 0, use.stored[indexes], use.stored.min())
    return replace(
        candidates,
        words=assemble.pack(listed[i] for i in kept),
        counts=None if candidates.counts is None else np.where(indexes >= 0, candidates.counts[indexes], 0),
        use=samples.Use(shares / shares.sum(), assemble.pack([]), np.zeros(0), use.known),
        listed=indexes,
        unlisted=len(listed) - len(kept),
    )


def _rehashed(candidates: Candidates, ngrams: Ngrams, buckets: int) -> Candidates:
    """Each new row starts as the mean of the rows that fall on it, weighted by their use."""
    work, energy = candidates.work, np.square(candidates.bucket_lengths)
    use = _IDLE_USE * (energy > 0)
    use += np.bincount(building.ngram_buckets(candidates.words, ngrams)[0], minlength=ngrams.slots)
    if candidates.policy.word_ngrams:
        use += energy / max(energy.mean(), 1e-300)  # training lengthens the rows of common runs of words
    folds = np.arange(ngrams.slots) % buckets
    shares = (use / np.maximum(np.bincount(folds, use), 1e-300)[folds]).astype(np.float32)
    rows = work.scratch.zeros((buckets, candidates.dim), np.float32)
    with progress("rehashing", ngrams.slots) as advance:
        for block in parallel.slices(ngrams.slots, min(buckets, work.block_rows)):
            old = np.arange(block.start, block.stop)
            rows[old % buckets] += candidates.bucket_rows(old) * shares[block, None]
            advance(len(old))
    folded = ngrams._replace(table=assemble.dense_table(rows), map=None, fold=buckets)
    hashed = kernels.Core(candidates.contents._replace(ngrams=folded), candidates.original.name)
    sizes = _checked_lengths(candidates.original, work, "bucket", buckets, hashed.bucket_rows)
    return replace(candidates, hashed=hashed, bucket_lengths=sizes)


def _borrowed_axes(candidates: Candidates, path: StrPath) -> np.ndarray:
    try:
        lender, dim = MappedFile(path).stored.contents, candidates.options.dim
        with checking(lender.guards):
            axes = None if lender.projection is None else lender.projection.copy()
    except FormatError as error:
        raise OptionError(f"basis must be an .fts file that was built with dim: {error}") from None
    if axes is None:
        raise OptionError(f"{path}: this file was not built with dim, so it has no basis to lend")
    if candidates.contents.projection is not None:
        name = candidates.original.name
        raise OptionError(f"{name} is already reduced: give the basis to the original model")
    if axes.shape[1] != candidates.dim or dim not in (None, len(axes)):
        wanted = f"{candidates.dim}" + (f" to {dim}" if dim else "")
        raise OptionError(f"{path}: its basis takes dimension {axes.shape[1]} to {len(axes)}, not {wanted}")
    return np.array(axes)


def _principal_axes(candidates: Candidates) -> np.ndarray:
    """The SVD of unit word vectors, drawn half by use and half evenly."""
    use = candidates.use.stored
    shares = use / use.sum() + 1 / len(use)
    picks = np.random.default_rng(samples.FIT).choice(len(use), _AXES_SAMPLE, p=shares / shares.sum())
    moments = np.zeros((candidates.dim, candidates.dim))
    for block in parallel.slices(len(picks), candidates.work.block_rows):
        rows = unit_rows(candidates.word_rows(picks[block]))
        moments += rows.T @ rows
    return np.linalg.eigh(moments)[1][:, ::-1].T


def _with_shared_rows(candidates: Candidates, fingerprints: np.ndarray) -> Candidates:
    use, ranked, rows = candidates.use, np.sort(fingerprints), candidates.word_rows
    if np.count_nonzero(ranked[1:] == ranked[:-1]) <= _LEAST_SHARING * len(fingerprints):
        return candidates
    by_use = np.argsort(-use.stored, kind="stable")
    _, firsts, groups = np.unique(fingerprints[by_use], return_index=True, return_inverse=True)
    likely = np.empty(len(fingerprints), np.int64)
    likely[by_use] = by_use[firsts[groups]]

    def confirm(words: np.ndarray) -> np.ndarray:
        return np.where((rows(words) == rows(likely[words])).all(axis=1), likely[words], words)

    owners = np.concatenate(candidates.work.in_blocks("finding shared rows", len(fingerprints), confirm))
    if not use.known:
        # A table that shares rows gives common words their own, so it is the rows that weigh evenly.
        shares = 1 / np.bincount(owners)[owners]
        use = use._replace(stored=shares / shares.sum())
    return replace(candidates, owners=owners, use=use)
