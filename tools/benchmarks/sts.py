"""The STS benchmark's development split: pairs of sentences, and how alike people found them."""

import csv
from typing import Any, NamedTuple

import numpy as np

from tools.benchmarks import models


class Pairs(NamedTuple):
    first: tuple[str, ...]
    second: tuple[str, ...]
    scores: np.ndarray

    def spearman(self, model: Any, **options: Any) -> float:
        from scipy.stats import spearmanr

        left, right = (model.embed(texts, normalize=True, **options) for texts in (self.first, self.second))
        return spearmanr((left * right).sum(axis=1), self.scores).statistic


def pairs(language: str) -> Pairs:
    """`language` is such as "de" or "de-DE"."""
    with open(models.STS / f"{language[:2]}.csv", encoding="utf-8", newline="") as file:
        first, second, scores = zip(*csv.reader(file), strict=True)
    return Pairs(first, second, np.array(scores, float))
