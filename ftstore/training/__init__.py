"""From a corpus to a model."""

from ftstore.training.extending import ExtensionReport
from ftstore.training.trainer import train

__all__ = ["ExtensionReport", "train"]
