"""Word vectors and fastText classifiers served from one small memory-mapped file."""

from importlib import import_module
from typing import TYPE_CHECKING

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
    from ftstore import datatrove as datatrove
    from ftstore import fasttext as fasttext
    from ftstore import gensim as gensim
    from ftstore import langchain as langchain
    from ftstore import model2vec as model2vec
    from ftstore import server as server
    from ftstore import sklearn as sklearn
    from ftstore.builder import build
    from ftstore.evaluation import evaluate, sweep
    from ftstore.exporting import export
    from ftstore.store import Store
    from ftstore.training import train
    from ftstore.training.classifiers import train_classifier

__version__ = "0.3.0"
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
    "train_classifier",
]

# A reader should pay for numpy and msgpack only, so everything else loads on first use.
_LAZY = {
    "build": "builder",
    "evaluate": "evaluation",
    "sweep": "evaluation",
    "export": "exporting",
    "Store": "store",
    "train": "training",
    "train_classifier": "training.classifiers",
}
_ADAPTERS = ("fasttext", "gensim", "model2vec", "server")
# `help` and debuggers fetch all that `dir` lists, so it leaves out these, which raise without their extra.
_ADAPTERS_WITH_EXTRAS = ("datatrove", "langchain", "sklearn")


def __dir__() -> list[str]:
    return [*__all__, *_ADAPTERS, "__version__"]


if not TYPE_CHECKING:  # or a type checker would take any misspelt name for one of this package

    def __getattr__(name: str) -> object:
        if name in _LAZY:
            return getattr(import_module(f"ftstore.{_LAZY[name]}"), name)
        if name in _ADAPTERS or name in _ADAPTERS_WITH_EXTRAS:
            return import_module(f"ftstore.{name}")
        raise AttributeError(f"module 'ftstore' has no attribute {name!r}")
