"""What a classifier does with labelled texts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ftstore.errors import SourceError
from ftstore.evaluation.statistics import Outcomes
from ftstore.model import Model
from ftstore.quality import samples
from ftstore.quality.labels import LabelTally
from ftstore.tables.labelled import LABEL_PREFIX, LabelledTexts


class LabelOutcomes(NamedTuple):
    precision: Outcomes
    recall: Outcomes
    tally: LabelTally


def label_outcomes(
    model: Model, labelled: LabelledTexts, k: int, threshold: float, threads: int | None
) -> LabelOutcomes:
    """As in fastText, a text with no known label is left out."""
    tally, parts = LabelTally(), [np.zeros((0, 3), np.int32)]
    for texts, truths in _batches(model, labelled):
        counts = np.zeros((len(texts), 3), np.int32)
        for at, pairs in enumerate(model.predict(texts, k, threshold, threads=threads)):
            if truth := truths[at]:
                counts[at] = tally.add(truth, [label for label, _ in pairs]), len(pairs), len(truth)
        parts.append(counts)
    correct, predicted, true = np.concatenate(parts).T
    if not true.any():
        raise SourceError(
            f"{labelled.name}: no line carries a label of {model.name}, such as {model.labels[0]!r}"
        )
    return LabelOutcomes(Outcomes(true > 0, correct, predicted), Outcomes(true > 0, correct, true), tally)


def drawn_texts(model: Model, labelled: LabelledTexts, size: int) -> list[str]:
    """Up to `size` texts, from all parts of the source."""
    batches = (texts for texts, _ in _batches(model, labelled))
    return samples.drawn_evenly(batches, size, np.random.default_rng(samples.EVALUATE))


def _batches(model: Model, labelled: LabelledTexts) -> Iterator[tuple[list[str], list[list[str]]]]:
    """Rows that are not blank, with their labels as the model spells them: with the prefix or without."""
    known = model.labels
    spelt = {label.removeprefix(LABEL_PREFIX): label for label in known}
    spelt |= {LABEL_PREFIX + label: label for label in known} | {label: label for label in known}
    for batch in labelled.batches(set(known)):
        rows = [(text, names or ()) for text, names in zip(batch.texts, batch.labels, strict=True)]
        rows = [(text, names) for text, names in rows if names or text.strip()]
        truths = [list(dict.fromkeys(spelt[name] for name in names if name in spelt)) for _, names in rows]
        yield [text for text, _ in rows], truths
