"""New words for an existing model. Start reading at extender.py."""

from ftstore.training.extending.extender import extend_model
from ftstore.training.extending.report import ExtensionReport

__all__ = ["ExtensionReport", "extend_model"]
