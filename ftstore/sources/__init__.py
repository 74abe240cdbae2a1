"""Readers of every model format, each giving a `Contents` over the file's own bytes."""

from typing import TYPE_CHECKING, Any

from ftstore.sources.base import Source
from ftstore.sources.text import read_word_list

if TYPE_CHECKING:
    from ftstore.sources.opening import open_source

__all__ = ["Source", "open_source", "read_word_list"]


if not TYPE_CHECKING:  # or mypy would take any name for one of this package

    def __getattr__(name: str) -> Any:
        # Importing one module of this room should not wait for every parser to load.
        if name == "open_source":
            from ftstore.sources.opening import open_source

            return open_source
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
