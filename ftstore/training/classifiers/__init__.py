"""From labelled texts to a classifier."""

from ftstore.training.classifiers.report import ClassifierReport
from ftstore.training.classifiers.trainer import train_classifier

__all__ = ["ClassifierReport", "train_classifier"]
