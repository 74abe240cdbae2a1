"""Progress bars, drawn only when standard error is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_STAGE: ContextVar[str] = ContextVar("stage", default="")


@contextmanager
def stage(name: str) -> Iterator[None]:
    """The bars that this thread draws meanwhile say that they are part of this stage of a long job."""
    earlier = _STAGE.set(f"[{name}] ")
    try:
        yield
    finally:
        _STAGE.reset(earlier)


@contextmanager
def progress(label: str, total: int | None, unit: str = "rows") -> Iterator[Callable[[int], object]]:
    """Yield a function that advances the bar by its argument."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield lambda _: None
        return
    from tqdm import tqdm

    label = _STAGE.get() + label
    with tqdm(desc=label, total=total, unit=unit, unit_scale=True, leave=False, delay=0.2) as bar:
        yield bar.update
