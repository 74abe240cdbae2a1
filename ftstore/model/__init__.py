"""The reader: `Model`, and the rules, searches and inner interface behind it."""

from ftstore.model.backing import Inner
from ftstore.model.description import Info
from ftstore.model.hints import Pooling, Prediction, Tokenizer, Word
from ftstore.model.model import Coverage, Model, _reopen, embed_by, inner

__all__ = [
    "Coverage",
    "Info",
    "Inner",
    "Model",
    "Pooling",
    "Prediction",
    "Tokenizer",
    "Word",
    "_reopen",  # pickles name it here
    "embed_by",
    "inner",
]
