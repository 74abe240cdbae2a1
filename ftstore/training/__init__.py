"""From a corpus to a model."""

from ftstore.training.trainer import train

__all__ = ["train"]
