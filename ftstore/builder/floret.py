"""Building from a floret table: the words that it is given, and the objective when it is given none.

Without words of its own, the table gets stand-ins: words from the pipeline's strings.json, or else random
strings. They pass through every stage as words that are always dropped, so one planner serves.
"""

from collections import Counter
from itertools import chain

import numpy as np

from ftstore import kernels
from ftstore.builder import measuring, weighing
from ftstore.builder.candidates import Candidates, PerKind
from ftstore.builder.objective import Objective
from ftstore.builder.options import Options
from ftstore.builder.promise import Promise, Reference, WordCosines
from ftstore.builder.steering import NO_GOAL, Steering
from ftstore.builder.word_vectors import WordVectors
from ftstore.errors import OptionError, SourceError
from ftstore.format import assemble
from ftstore.format.contents import Contents
from ftstore.io.disk import StrPath
from ftstore.io.scratch import Scratch
from ftstore.model import Model
from ftstore.model.rules import overruled
from ftstore.quality import neighbours, samples, stand_ins
from ftstore.sources import Source
from ftstore.sources.text import read_word_list
from ftstore.system import parallel
from ftstore.system.limits import MAX_WORD_BYTES

_ERROR, _MISSED = 0.001, 0.05  # promised for any word: mean 1 - cosine, and the share of neighbours lost
_QUERIES = 1000
_AIM, _WASTEFUL = 0.9, 0.6  # the ratio that a plan aims at, and one that is worth loosening; estimates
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

    def promise(self, reference: Reference) -> Promise:
        candidates, among = reference.candidates, reference.model
        if not reference.is_source:
            scratch = candidates.work.scratch
            among = Model.over(stand_ins.with_words(reference.contents, candidates.words, None, scratch))
        cosines = WordCosines(reference, PerKind(_ERROR, _ERROR, _ERROR), measuring.REPORT_WORDS)
        queries = cosines.held_out.words["unseen"][:_QUERIES]
        lists = neighbours.Shortlists(among, [queries], candidates.work.threads)

        # Every word is composed, so any error is one of the n-grams, as that of unseen words is.
        def cosine_ratios(contents: Contents) -> PerKind:
            return PerKind(text=0, vocabulary=0, unseen=max(cosines.ratios(contents)))

        def neighbour_ratios(contents: Contents) -> PerKind:
            if not lists.words:
                return PerKind(0, 0, 0)
            missed = lists.missed(*lists.vectors_of(Model.over(contents)), np.arange(len(lists.words)))
            # Missed neighbours go with the size of the error, which is the root of its energy.
            ratio = (measuring.upper_mean(missed, _QUERIES) / _MISSED) ** 2
            return PerKind(text=0, vocabulary=0, unseen=ratio)

        steering = Steering(
            first_goals=PerKind(text=NO_GOAL, vocabulary=NO_GOAL, unseen=_AIM * _ERROR),
            loosest_goals=PerKind(text=0, vocabulary=0, unseen=_ERROR),
            aim=_AIM,
            wasteful=_WASTEFUL,
            one_codec=False,
            stray_share=_stray_share(candidates),
        )
        return Promise([cosine_ratios, neighbour_ratios], steering, asked=[*cosines.asked, *lists.listed])


def is_floret(source: Source) -> bool:
    return source.contents.classifier is None and stand_ins.floret_of(source.contents) is not None


def objective_for(source: Source, options: Options) -> Objective:
    """Words are stored only if the source has some, or the user has named some."""
    if source.contents.word_count or options.vocab is not None or options.corpus is not None:
        return FloretWords()
    return FloretRows()


def with_words(source: Source, options: Options, scratch: Scratch) -> Source:
    """The other stages need words: those of `vocab`, or else of `corpus`, or else stand-ins."""
    contents = source.contents
    if contents.word_count:
        return source
    _check_rows(source)
    if options.vocab is not None:
        listed = read_word_list(options.vocab)
        contents = stand_ins.with_words(contents, assemble.pack(listed), None, scratch)
    elif options.corpus is not None:
        text = overruled(source.text_rule, options.tokenizer, options.lower)
        words, counts = zip(*_counted(Model.over(contents._replace(text=text)), options.corpus), strict=True)
        contents = stand_ins.with_words(contents, assemble.pack(words), np.array(counts), scratch)
    else:
        _refuse_options_for_words(options, source.name)
        contents = stand_ins.with_stand_ins(contents, scratch)
    return source._replace(contents=contents)


def _refuse_options_for_words(options: Options, name: str) -> None:
    needs_words = {
        "min_words": options.min_words not in (None, 0, "all"),
        "max_words": options.max_words is not None,
        "index": options.index,
        "max_ngrams=0": options.max_ngrams == 0,
    }
    for option, given in needs_words.items():
        if given:
            raise OptionError(f"{name}: a floret table has no words, so {option} needs vocab or corpus")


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
