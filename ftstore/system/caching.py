"""A cached property that a fork cannot leave locked."""

import functools
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar

T = TypeVar("T")


def cached_property(method: Callable[[Any], T]) -> "functools.cached_property[T]":
    """Python 3.11's has one lock for all instances. A child would wait for ever if a thread had held it."""
    cached = functools.cached_property(method)
    vars(cached)["lock"] = nullcontext()
    return cached
