"""`sweep`: one source, built at several sizes by several methods."""

import os
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, Literal, NamedTuple, Unpack

from ftstore import builder, opening, sources
from ftstore.builder.hints import AnySource, MethodOptions, Size
from ftstore.builder.options import Options, format_size, parse_size
from ftstore.errors import OptionError
from ftstore.evaluation import plotting
from ftstore.evaluation.evaluator import EvaluationOptions, Evaluator
from ftstore.evaluation.results import Evaluation, plain
from ftstore.format.contents import Contents
from ftstore.io.disk import StrPath, writing
from ftstore.io.display import Part, Table, as_html, as_text
from ftstore.io.scratch import Scratch
from ftstore.system.progress import progress

MethodName = Literal["auto", "all-words", "pq", "int8", "float16", "svd", "rehash"]

# The build options of each method, from the source and the size.
METHODS: dict[str, Callable[[Contents, int], dict[str, Any]]] = {
    "auto": lambda *_: {},
    "all-words": lambda *_: {"min_words": "all"},
    "pq": lambda *_: {"codec": "pq"},
    "int8": lambda *_: {"codec": "int8"},
    "float16": lambda *_: {"codec": "float16"},
    "svd": lambda contents, _: {"dim": max(1, contents.dim // 2)},
    "rehash": lambda contents, size: {"buckets": _buckets(contents, size)},
}
DEFAULT_METHODS = ("auto", "pq", "int8", "svd")
_DEFAULT_DIVISORS = (32, 16, 8, 4)  # of the source's word rows as float32


class Point(NamedTuple):
    method: str
    budget: int
    seconds: float  # of the build
    evaluation: Evaluation

    def __repr__(self) -> str:
        # The evaluation's tables would make a list of points unreadable.
        return f"<Point {self.method!r} at {format_size(self.budget)}: {self.evaluation.words:,} words>"


class Refusal(NamedTuple):
    method: str
    budget: int
    reason: str


class Sweep(NamedTuple):
    """What `sweep` returns: a point for each build, and the builds that were not possible."""

    source: str
    source_size: int
    points: list[Point]
    refused: list[Refusal]

    def series(self) -> dict[str, list[Evaluation]]:
        """Each method's evaluations, smallest first."""
        found: dict[str, list[Evaluation]] = {}
        for point in self.points:
            found.setdefault(point.method, []).append(point.evaluation)
        return found

    def plot(
        self, path: StrPath, extra: plotting.Series | None = None, measures: Sequence[str] | None = None
    ) -> None:
        """Draw size against quality. `extra` adds named series, such as another compressor's."""
        plotting.plot({**self.series(), **(extra or {})}, path, measures, os.path.basename(self.source))

    def to_dict(self) -> dict[str, Any]:
        """What `ftstore sweep --json` prints."""
        return plain(self)

    def __repr__(self) -> str:
        return as_text(self._parts())

    def _repr_html_(self) -> str:
        return as_html(self._parts())

    def _parts(self) -> list[Part]:
        measured = [point.evaluation.measures() for point in self.points]
        names = [name for name in dict.fromkeys(name for each in measured for name in each) if name != "size"]
        rows = [
            [
                point.method,
                format_size(point.evaluation.size),
                f"{point.evaluation.words:,}",
                *(f"{each[name]:.{5 if 'error' in name else 3}f}" if name in each else "-" for name in names),
            ]
            for point, each in zip(self.points, measured, strict=True)
        ]
        parts: list[Part] = [
            f"{self.source}: {format_size(self.source_size)}",
            Table(["method", "size", "words", *names], rows),
        ]
        if notes := [f"{each.method} at {format_size(each.budget)}: {each.reason}" for each in self.refused]:
            parts.append("\n".join(notes))
        return parts


class SweepOptions(MethodOptions, EvaluationOptions, total=False):
    """The keywords of `evaluate`, and those of `build` but for the size."""


def sweep(
    source: AnySource,
    sizes: Iterable[Size] | str | int | None = None,
    methods: MethodName | Iterable[MethodName] | Mapping[str, Mapping[str, Any]] | None = None,
    *,
    keep: StrPath | None = None,
    **options: Unpack[SweepOptions],
) -> Sweep:
    """Build `source` at each size by each method, and evaluate every file against it.

    `methods` are names from METHODS, or your own names mapped to build options. `options` are those of
    `build` and of `evaluate`; `corpus` goes to both. The files are deleted unless `keep` names a folder.
    A size that a method cannot reach is listed in `refused`.

    Each of the result's `points` has its `method`, `budget`, `seconds` and `evaluation`.
    """
    measuring, building = _among(options, EvaluationOptions), _among(options, MethodOptions)
    if unknown := options.keys() - measuring.keys() - building.keys():
        raise OptionError(f"sweep has no option {min(unknown)!r}")
    Options(**building).checked()
    recipes = _recipes(methods)
    listed = [sizes] if isinstance(sizes, str | int) else sizes or ()
    budgets = sorted(set(map(parse_size, listed)))
    member = measuring.pop("member", None)
    # A slip in a file's name should not wait for a large source.
    Evaluator(**{name: value for name, value in measuring.items() if name != "corpus"})
    if keep is not None:
        with writing(keep):
            os.makedirs(keep, exist_ok=True)
    opened = (
        source
        if isinstance(source, sources.Source)
        else sources.open_source(source, Scratch(keep), member=member)
    )
    evaluator, budgets = Evaluator(opened, **measuring), budgets or _default_sizes(opened.contents)
    result = Sweep(opened.name, opened.size, [], [])
    with (
        tempfile.TemporaryDirectory(prefix="ftstore-")
        if keep is None
        else nullcontext(os.fspath(keep)) as folder,
        progress("sweeping", len(recipes) * len(budgets), "builds") as advance,
    ):
        for method, budget in [(method, budget) for method in recipes for budget in budgets]:
            name = f"{method}-{budget}.fts"
            target = os.path.join(folder, name if keep is not None else "latest.fts")
            try:
                chosen = building | recipes[method](opened.contents, budget)
                report = builder.build(opened, target, size=budget, **chosen)
            except OptionError as error:
                result.refused.append(Refusal(method, budget, str(error)))
            else:
                with opening.open(target) as model:
                    evaluation = evaluator(model)._replace(model=name if keep is None else target)
                result.points.append(Point(method, budget, report.seconds, evaluation))
            advance(1)
    if not result.points:
        raise OptionError(f"no build of the sweep is possible: {result.refused[-1].reason}")
    return result


def _among(options: Mapping[str, Any], keywords: type) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in keywords.__annotations__}


def _recipes(methods: Any) -> dict[str, Callable[[Contents, int], dict[str, Any]]]:
    def fixed(options: Mapping[str, Any]) -> Callable[[Contents, int], dict[str, Any]]:
        return lambda *_: dict(options)

    if isinstance(methods, Mapping) and methods:
        for name, options in methods.items():
            if os.path.basename(name) != name:
                raise OptionError(f"the method name {name!r} cannot be part of a file's name")
            if unknown := options.keys() - MethodOptions.__annotations__.keys():
                raise OptionError(f"the method {name!r} cannot set {min(unknown)!r}")
        return {name: fixed(options) for name, options in methods.items()}
    names = [methods] if isinstance(methods, str) else list(methods or DEFAULT_METHODS)
    if unknown := set(names) - METHODS.keys():
        raise OptionError(f"unknown method {min(unknown)!r}: use one of {', '.join(METHODS)}")
    return {name: METHODS[name] for name in names}


def _default_sizes(contents: Contents) -> list[int]:
    # A floret table has no words.
    rows = 4 * contents.dim * (contents.word_count or (contents.ngrams.slots if contents.ngrams else 1))
    return sorted({max(1, int(float(f"{rows / divisor:.1e}"))) for divisor in _DEFAULT_DIVISORS})


def _buckets(contents: Contents, size: int) -> int:
    """As many as half the size holds at half a byte for each dimension."""
    if contents.ngrams is None:
        raise OptionError("the source has no n-grams to rehash")
    return max(1, min(contents.ngrams.slots // 2, size // contents.dim))
