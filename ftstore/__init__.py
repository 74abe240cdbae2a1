"""Word vectors and fastText classifiers served from one small memory-mapped file."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ftstore.errors import (
    AlignmentError,
    ClosedError,
    CoverageWarning,
    FormatError,
    FtstoreError,
    MissingExtraError,
    ModelChangedError,
    OptionError,
    SourceError,
    StoreError,
    WriteError,
)
from ftstore.model import Model
from ftstore.opening import open

if TYPE_CHECKING:
    from ftstore.builder import build
    from ftstore.evaluation import evaluate, sweep
    from ftstore.exporting import export
    from ftstore.store import Store
    from ftstore.training import train

__version__ = "0.2.0"
__all__ = [
    "AlignmentError",
    "ClosedError",
    "CoverageWarning",
    "FormatError",
    "FtstoreError",
    "MissingExtraError",
    "Model",
    "ModelChangedError",
    "OptionError",
    "SourceError",
    "Store",
    "StoreError",
    "WriteError",
    "build",
    "evaluate",
    "export",
    "open",
    "sweep",
    "train",
]

# A reader should pay for numpy and msgpack only, so everything else loads on first use.
_LAZY = {
    "build": "builder",
    "evaluate": "evaluation",
    "sweep": "evaluation",
    "export": "exporting",
    "Store": "store",
    "train": "training",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(f"ftstore.{_LAZY[name]}"), name)
    if name in ("gensim", "fasttext", "langchain", "model2vec", "sklearn"):
        return import_module(f"ftstore.{name}")
    raise AttributeError(f"module 'ftstore' has no attribute {name!r}")
