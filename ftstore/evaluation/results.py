"""What an evaluation returns, and how it is printed."""

from typing import Any, NamedTuple

from ftstore.builder.options import format_size
from ftstore.io.display import Part, Table, as_html, as_text
from ftstore.quality.labels import Confusion, LabelScore, label_parts

SAMPLE_NAMES = {
    "text": "running text",
    "vocabulary": "vocabulary",
    "unseen": "unseen words",
    "corpus_unseen": "unseen words of the corpus",
}


class Cosines(NamedTuple):
    mean: float
    worst_percentile: float  # one sample in a hundred is below this
    samples: int


class Estimate(NamedTuple):
    """A value and its 95% bootstrap interval."""

    value: float
    low: float
    high: float


class Score(NamedTuple):
    """One metric on one file. An estimate is None where too few items are covered to define it."""

    name: str
    metric: str
    items: int
    coverage: float  # the share of the items that were scored
    model: Estimate | None
    original_coverage: float | None = None
    original: Estimate | None = None
    change: Estimate | None = None  # model minus original, resampled together


class Evaluation(NamedTuple):
    """What `evaluate` returns. docs/evaluation.md explains each figure."""

    model: str
    size: int
    words: int
    source: str | None
    cosines: dict[str, Cosines]
    neighbours: dict[str, float]  # overlap of the ten nearest, among "all" words and the "kept" ones
    agreement: float | None  # a classifier's share of unchanged top labels
    agreement_texts: str | None
    scores: list[Score]
    labels: dict[str, LabelScore]  # on the labelled texts, the commonest first
    confusions: list[Confusion]
    untrained_ngrams: int = 0  # of the source, which its build, `cosines` and `neighbours` leave out

    def to_dict(self) -> dict[str, Any]:
        """What `ftstore eval --json` prints."""
        return plain(self)

    def measures(self) -> dict[str, float]:
        """The size and each main figure under one flat name, as a sweep tabulates and plots them."""
        found: dict[str, float] = {"size": self.size}
        found |= {f"{name} error": 1 - cosines.mean for name, cosines in self.cosines.items()}
        if self.neighbours:
            found["neighbour overlap"] = self.neighbours["all"]
        if self.agreement is not None:
            found["agreement"] = self.agreement
        return found | {f"{s.name} {s.metric}": s.model.value for s in self.scores if s.model is not None}

    def __repr__(self) -> str:
        return as_text(self._parts())

    def _repr_html_(self) -> str:
        return as_html(self._parts())

    def _parts(self) -> list[Part]:
        against = "" if self.source is None else f", against {self.source}"
        parts: list[Part] = [f"{self.model}: {format_size(self.size)}, {self.words:,} words{against}"]
        if self.untrained_ngrams:
            parts.append(f"cosines and neighbours leave out its {self.untrained_ngrams:,} untrained n-grams")
        if self.cosines:
            rows = [
                (
                    SAMPLE_NAMES[name],
                    f"{found.mean:.5f}",
                    f"{found.worst_percentile:.5f}",
                    f"{found.samples:,}",
                )
                for name, found in self.cosines.items()
            ]
            parts.append(Table(("cosine to the original", "mean", "worst 1%", "samples"), rows))
        if self.neighbours:
            among = "{all:.3f} among all the source's words, {kept:.3f} among the kept ones"
            parts.append("overlap of the ten nearest neighbours: " + among.format_map(self.neighbours))
        if self.agreement is not None:
            parts.append(f"top label unchanged on {self.agreement:.3%} of {self.agreement_texts}")
        if self.scores:
            heading = ("file", "metric", "items", "covered", "score (95% interval)")
            heading_of_source = (
                () if self.source is None else ("covered", "original", "change (95% interval)")
            )
            parts.append(Table(heading + heading_of_source, list(map(_score_row, self.scores)), left=2))
        return parts + label_parts(self.labels, self.confusions)


def plain(value: Any) -> Any:
    """Named tuples as dicts, all the way down, for JSON."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return list(map(plain, value)) if isinstance(value, list) else value


def _score_row(score: Score) -> list[str]:
    row = [score.name, score.metric, f"{score.items:,}", f"{score.coverage:.1%}", _interval(score.model)]
    if score.original_coverage is not None:
        original = "-" if score.original is None else f"{score.original.value:.3f}"
        row += [f"{score.original_coverage:.1%}", original, _interval(score.change, "+")]
    return row


def _interval(estimate: Estimate | None, sign: str = "") -> str:
    return "-" if estimate is None else "{} ({}, {})".format(*(f"{value:{sign}.3f}" for value in estimate))
