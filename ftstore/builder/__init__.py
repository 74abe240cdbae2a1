"""From a source to an .fts file. Start reading at pipeline.py."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ftstore.builder.hints import BuildOptions
    from ftstore.builder.pipeline import build
    from ftstore.builder.report import Report

__all__ = ["BuildOptions", "Report", "build"]

# The command line reads builder.options without paying for the rest.
_LAZY = {"BuildOptions": "hints", "Report": "report", "build": "pipeline"}


if not TYPE_CHECKING:  # or mypy would take any name for one of this package

    def __getattr__(name: str) -> Any:
        if name in _LAZY:
            return getattr(import_module(f"ftstore.builder.{_LAZY[name]}"), name)
        raise AttributeError(f"module 'ftstore.builder' has no attribute {name!r}")
