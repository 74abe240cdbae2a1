"""The reader: `Model`, and the rules, searches and inner interface behind it."""

from ftstore.model.backing import Inner
from ftstore.model.model import Coverage, Model, Prediction, Word, _reopen, embed_by, inner

# Pickles name `_reopen` here.
__all__ = ["Coverage", "Inner", "Model", "Prediction", "Word", "_reopen", "embed_by", "inner"]
