"""From a source to an .fts file: weigh the rows, plan the bytes, refit, encode, check, write."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ftstore.builder.pipeline import build

__all__ = ["build"]


def __getattr__(name: str) -> Any:
    # The command line reads builder.options without paying for the rest.
    if name == "build":
        from ftstore.builder.pipeline import build

        return build
    raise AttributeError(f"module 'ftstore.builder' has no attribute {name!r}")
