"""Size against quality, drawn with matplotlib."""

import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any

from ftstore.errors import MissingExtraError, OptionError
from ftstore.evaluation.results import SAMPLE_NAMES, Evaluation
from ftstore.io.disk import StrPath, check_target, replacing

# A point is an Evaluation, or a dict like its `measures()`: {"size": 14e6, "text error": 0.003, ...}.
Series = Mapping[str, Iterable[Evaluation | Mapping[str, float]]]
FORMATS = ("png", "svg", "pdf")
_LEAST_ERROR = 1e-7  # float32's rounding, and a place on a log scale for a lossless file
_TITLES = {f"{key} error": f"1 − cosine, {name}" for key, name in SAMPLE_NAMES.items()}


def check_plot(path: StrPath) -> str:
    """The image's format. Raises now what drawing would raise after all the work."""
    kind = os.path.splitext(path)[1][1:].lower()
    if kind not in FORMATS:
        raise OptionError(f"{os.fspath(path)}: a plot's name must end in .png, .svg or .pdf")
    check_target(path)
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        raise MissingExtraError.naming("plotting", "plot") from None
    return kind


def plot(series: Series, path: StrPath, measures: Sequence[str] | None = None, title: str = "") -> None:
    """One panel for each measure and one line for each series. By default, every measure is drawn."""
    kind = check_plot(path)
    from matplotlib import rc_context

    lines = {
        name: sorted(
            (p.measures() if isinstance(p, Evaluation) else p for p in points), key=lambda p: p["size"]
        )
        for name, points in series.items()
    }
    known = [
        *dict.fromkeys(name for points in lines.values() for p in points for name in p if name != "size")
    ]
    if not known:
        raise OptionError("there is nothing to plot")
    if unknown := set(measures or ()) - set(known):
        raise OptionError(f"no series has the measure {min(unknown)!r}; they have {', '.join(known)}")
    # Names are users' text, so a dollar sign is not TeX. The salt makes an SVG the same on each run.
    with rc_context({"text.parse_math": False, "svg.hashsalt": "ftstore"}), replacing(path) as file:
        figure = _draw(lines, measures or known, title)
        figure.savefig(file, format=kind, dpi=130, metadata={"Date": None} if kind == "svg" else None)


def _draw(lines: Mapping[str, Sequence[Mapping[str, float]]], measures: Sequence[str], title: str) -> Any:
    from matplotlib.figure import Figure
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

    columns = 2 if len(measures) == 4 else min(3, len(measures))
    rows = -(-len(measures) // columns)
    figure = Figure(figsize=(max(6, 4 * columns), 3 * rows + 0.8), layout="constrained")
    handles = {}
    for place, measure in enumerate(measures, 1):
        axes, is_error = figure.add_subplot(rows, columns, place), measure in _TITLES
        for number, (name, marker) in enumerate(zip(lines, cycle("osD^vPX"))):
            points = [point for point in lines[name] if measure in point]
            values = [max(p[measure], _LEAST_ERROR) if is_error else p[measure] for p in points]
            (handles[name],) = axes.plot(
                [p["size"] / 1e6 for p in points], values, f"C{number % 10}-", marker=marker
            )
        axes.set(title=_TITLES.get(measure, measure), xlabel="file size, MB", xscale="log")
        axes.set_yscale("log" if is_error else "linear")
        for axis in [axes.xaxis, axes.yaxis] if is_error else [axes.xaxis]:
            low, high = axis.get_view_interval()
            steps = (1,) if high > 300 * low else (1, 2, 5) if high > 5 * low else range(1, 10)
            axis.set_major_locator(LogLocator(subs=tuple(steps)))
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.3)
    figure.suptitle(title)
    figure.legend(
        handles.values(), handles, loc="outside lower center", ncols=min(5, len(handles)), frameon=False
    )
    return figure
