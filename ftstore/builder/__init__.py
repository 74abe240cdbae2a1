"""From a source to an .fts file. Start reading at pipeline.py."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ftstore.builder.pipeline import build

__all__ = ["build"]


if not TYPE_CHECKING:  # or mypy would take any name for one of this package

    def __getattr__(name: str) -> Any:
        # The command line reads builder.options without paying for the rest.
        if name == "build":
            from ftstore.builder.pipeline import build

            return build
        raise AttributeError(f"module 'ftstore.builder' has no attribute {name!r}")
