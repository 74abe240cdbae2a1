"""From scores to probabilities that are right as often as they say (Platt, 1999)."""

from typing import NamedTuple

import numpy as np

_MOST_STEPS, _MOST_HALVINGS = 30, 12
_SETTLED = 1e-4  # of the loss
_FLATTEST = 1e-3  # over the scores' spread. A slope of 0 or less would lose the labels' order
_RIDGE = 1e-9


class Calibration(NamedTuple):
    """A label's logit is slope * score + bias. Under a softmax the bias is 0."""

    slope: float
    bias: float
    loss: float  # on the texts that it was fitted to


def calibrate(
    scores: np.ndarray, truth: np.ndarray, weights: np.ndarray, loss: str, start: Calibration | None = None
) -> Calibration:
    """Newton's method. `scores` and the booleans `truth` are (texts, labels); `weights` are the texts'."""
    spread = float(scores.std()) or 1.0
    fit = (_Softmax if loss == "softmax" else _Sigmoids)(scores / spread, truth, weights)
    point = np.array([1.0, 0.0] if start is None else [start.slope * spread, start.bias])
    value, probabilities = fit.at(point)
    for _ in range(_MOST_STEPS):
        gradient, curvature = fit.derivatives(probabilities)
        step = np.linalg.solve(curvature + _RIDGE * np.eye(2), gradient)
        if step @ gradient < _SETTLED * value:
            break
        for _ in range(_MOST_HALVINGS):
            tried = np.maximum(point - step, [_FLATTEST, -np.inf])
            if (found := fit.at(tried))[0] < value:
                break
            step /= 2
        else:
            break
        point, (value, probabilities) = tried, found
    return Calibration(float(point[0] / spread), float(point[1]), value)


class _Softmax:
    """One imagined text with no clear label keeps a flawless score on few texts from meaning certainty."""

    def __init__(self, scores: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> None:
        self._scores, self._weights = scores - scores.max(axis=1, keepdims=True), weights / weights.sum()
        own = (self._scores * truth).sum(axis=1) / np.maximum(truth.sum(axis=1), 1)
        self._wanted = own + (self._scores.mean(axis=1) - own) / (len(scores) + 1)

    def at(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        powers = np.exp(np.maximum(self._scores * np.float32(point[0]), -60))
        totals = powers.sum(axis=1)
        return float(self._weights @ (np.log(totals) - point[0] * self._wanted)), powers / totals[:, None]

    def derivatives(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weighed = probabilities * self._scores
        mean, square = weighed.sum(axis=1), (weighed * self._scores).sum(axis=1)
        gradient = np.array([self._weights @ (mean - self._wanted), 0])
        return gradient, np.diag([self._weights @ (square - mean**2), 1])


class _Sigmoids:
    """With Platt's targets, which stop short of 0 and 1 for the same reason."""

    def __init__(self, scores: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> None:
        true, false = int(truth.sum()), int((~truth).sum())
        self._scores, self._weights = scores, (weights / weights.sum()).astype(np.float32)
        self._wanted = np.where(truth, np.float32((true + 1) / (true + 2)), np.float32(1 / (false + 2)))

    def _total(self, values: np.ndarray) -> float:
        return float(self._weights @ values.sum(axis=1))

    def at(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        logits = self._scores * np.float32(point[0]) + np.float32(point[1])
        softened = np.maximum(logits, 0) + np.log1p(np.exp(-np.minimum(np.abs(logits), 60)))
        return self._total(softened - self._wanted * logits), np.exp(np.maximum(logits - softened, -60))

    def derivatives(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        errors, slopes = probabilities - self._wanted, probabilities * (1 - probabilities)
        mixed = slopes * self._scores
        across = self._total(mixed)
        gradient = np.array([self._total(errors * self._scores), self._total(errors)])
        return gradient, np.array(
            [[self._total(mixed * self._scores), across], [across, self._total(slopes)]]
        )
