"""Building from a floret table: the words that it is given, and the objective when it is given none."""

from collections import Counter
from itertools import chain

import numpy as np

from ftstore import kernels
from ftstore.builder import measuring, weighing
from ftstore.builder.allocation import DEAREST, allocate, smallest_within
from ftstore.builder.candidates import Candidates, PerKind
from ftstore.builder.objective import MOST_ROUNDS, Objective
from ftstore.builder.options import Options
from ftstore.builder.packing import Built, Packer
from ftstore.builder.planner import Plan, Planner
from ftstore.builder.word_vectors import WordVectors
from ftstore.errors import OptionError, SourceError
from ftstore.format import assemble
from ftstore.format.contents import Contents
from ftstore.io.disk import Scratch, StrPath
from ftstore.model import Model
from ftstore.model.rules import overruled
from ftstore.quality import neighbours, samples, stand_ins
from ftstore.sources import Source
from ftstore.sources.text import read_word_list
from ftstore.system import parallel
from ftstore.system.limits import MAX_WORD_BYTES

_ERROR, _MISSED = 0.001, 0.05  # promised for any word: mean 1 - cosine, and the share of neighbours lost
_QUERIES = 1000
_AIM, _WASTEFUL = 0.9, 0.6  # of the limits; a plan under the second is loosened, once
_MOST_CORPUS_WORDS = 500_000
# Against the use by known words, that by all others, with and without words of the language; estimates.
_STRAY_SHARE, _BLIND_STRAY_SHARE = 0.1, 4.0


class FloretWords(WordVectors):
    """Unlike fastText's, all of floret's rows are trained, and words that no build has seen read them."""

    policy = WordVectors.policy._replace(prunes_unasked=False)
    limits = WordVectors.limits._replace(unseen=_ERROR)  # however few words are stored

    def weigh(self, candidates: Candidates, *, sized: bool) -> weighing.Importance:
        base = super().weigh(candidates, sized=sized)
        mass = base.query_mass(np.full(candidates.words.size, not self.policy.stores_words))
        use, energy = base.matrix.transposed_times(mass * base.scale, len(base.buckets)), base.energy
        stray = _stray_share(candidates) * float(use @ energy) / max(energy.sum(), 1e-300)
        return base._replace(direct_use=np.full(len(use), stray + 1e-300))


def _stray_share(candidates: Candidates) -> float:
    floret = stand_ins.floret_of(candidates.contents)
    return _STRAY_SHARE if floret and floret.examples is not None else _BLIND_STRAY_SHARE


class FloretRows(FloretWords):
    """The candidate words only stand in for those that users will ask for, and none is stored."""

    policy = FloretWords.policy._replace(emphasis=PerKind(1, 1, 2), searched=False, stores_words=False)

    def keep_promise(self, planner: Planner, packer: Packer) -> tuple[Plan, Built]:
        check, goal, best = _PromiseCheck(planner, packer), _AIM * _ERROR, None
        for attempt in range(MOST_ROUNDS):
            contents = packer.pack(plan := _plan_for(planner, goal))
            if (ratio := check.ratio(contents)) <= 1:
                best = plan, Built(contents)
            if best is not None and (attempt or ratio > _WASTEFUL):
                break
            goal *= min(_AIM ** (attempt + 1) / max(ratio, 1e-9), 10)
        return best or ((plan := planner.most_exact()), Built(packer.pack(plan)))


def _plan_for(planner: Planner, goal: float) -> Plan:
    def make() -> Plan:
        costs, dropped = planner.ngrams, planner.calibration.dropped_error
        weights = np.where(costs.drop < 0, 0, costs.weight)
        stray = 1 + _stray_share(planner.candidates)
        limits = [(weights, goal * stray * planner.mass.sum() / max(weights.sum(), 1e-300))]
        rows = smallest_within(costs, planner.ngram_codecs, limits, planner.tier_bytes()[1], dropped)
        return planner.plan(allocate(planner.words, planner.word_codecs, DEAREST), rows)

    return planner.settled(make)


class _PromiseCheck:
    def __init__(self, planner: Planner, packer: Packer) -> None:
        candidates, reference = planner.candidates, planner.candidates.original
        self.held_out = measuring.HeldOut(candidates, samples.CHECK)
        self.best: dict[str, np.ndarray] = {}
        # What the user prunes or projects away is beyond any codec, so the limits apply on top of it.
        if planner.options.prunes or planner.options.reshapes:
            self.best = self.held_out.cosines(exact := packer.pack(planner.most_exact()))
            reference = Model.over(
                stand_ins.with_words(exact, candidates.words, None, candidates.work.scratch)
            )
        queries = [self.held_out.words["unseen"][:_QUERIES]]
        self.lists = neighbours.Shortlists(reference, queries, candidates.work.threads)

    def ratio(self, contents: Contents) -> float:
        """How many times too large the error is. Missed neighbours go with its root."""
        ratios = [
            measuring.upper_mean(self.best.get(kind, 1) - cosines, len(cosines)) / _ERROR
            for kind, cosines in self.held_out.cosines(contents).items()
        ]
        if size := len(self.lists.words):
            missed = self.lists.missed(*self.lists.vectors_of(Model.over(contents)), np.arange(size))
            ratios.append((measuring.upper_mean(missed, _QUERIES) / _MISSED) ** 2)
        return max(ratios, default=0.0)


def furnished(source: Source, options: Options, scratch: Scratch) -> tuple[Source, Objective]:
    """The source with the words that the other stages need, and the objective that says if they stay."""
    contents = source.contents
    if contents.vocabulary.words.size:
        return source, FloretWords()
    _check_rows(source)
    if options.vocab is not None:
        listed = read_word_list(options.vocab)
        contents = stand_ins.with_words(contents, assemble.pack(listed), None, scratch)
    elif options.corpus is not None:
        text = overruled(source.text_rule, options.tokenizer, options.lower)
        words, counts = zip(*_counted(Model.over(contents._replace(text=text)), options.corpus), strict=True)
        contents = stand_ins.with_words(contents, assemble.pack(words), np.array(counts), scratch)
    else:
        needs_words = {
            "min_words": options.min_words not in (None, 0, "all"),
            "max_words": options.max_words is not None,
            "index": options.index,
            "max_ngrams=0": options.max_ngrams == 0,
        }
        if name := next((name for name, given in needs_words.items() if given), None):
            raise OptionError(f"{source.name}: a floret table has no words, so {name} needs vocab or corpus")
        return source._replace(contents=stand_ins.with_stand_ins(contents, scratch)), FloretRows()
    return source._replace(contents=contents), FloretWords()


def _check_rows(source: Source) -> None:
    """Before any word is made of them, or the error would name that word."""
    core = kernels.Core(source.contents, source.name)
    for at in parallel.row_blocks(core.contents.ngrams.slots, core.dim):
        finite = np.isfinite(core.bucket_rows(np.arange(at.start, at.stop))).all(axis=1)
        if not finite.all():
            bucket = at.start + finite.argmin()
            raise SourceError(f"{source.name}: the vector of bucket {bucket} holds NaN or infinity")


def _counted(model: Model, corpus: StrPath) -> list[tuple[str, int]]:
    """A corpus's words, the commonest first."""
    counts = Counter[str]()
    for batch in samples.batches_to_count(corpus, model):
        counts.update(t for t in chain.from_iterable(model.tokenize(batch)) if 4 * len(t) <= MAX_WORD_BYTES)
        if len(counts) > 2 * _MOST_CORPUS_WORDS:
            counts = Counter(dict(counts.most_common(_MOST_CORPUS_WORDS)))
    if not counts:
        raise SourceError(f"{corpus}: the corpus has no words")
    return counts.most_common(_MOST_CORPUS_WORDS)
