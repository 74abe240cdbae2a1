"""Measuring a model: against its source, against people's judgements, and across sizes."""

from ftstore.evaluation.evaluator import Evaluator, evaluate
from ftstore.evaluation.plotting import plot
from ftstore.evaluation.results import Cosines, Estimate, Evaluation, Score
from ftstore.evaluation.sweeping import Sweep, sweep

__all__ = ["Cosines", "Estimate", "Evaluation", "Evaluator", "Score", "Sweep", "evaluate", "plot", "sweep"]
