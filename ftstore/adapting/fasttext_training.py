"""fastText's arguments for a classifier, as a plan for ftstore's own training."""

import warnings
from collections.abc import Mapping
from numbers import Integral
from typing import Any, Literal, TypedDict

import numpy as np

from ftstore.errors import OptionError
from ftstore.format.contents import Contents, TextRule
from ftstore.io.disk import StrPath
from ftstore.io.guards import explaining
from ftstore.io.scratch import Scratch
from ftstore.system import limits, parallel
from ftstore.tables.labelled import LABEL_PREFIX, LabelledTexts
from ftstore.training.classifiers.examples import read_examples
from ftstore.training.classifiers.schooling import Plan, School
from ftstore.training.classifiers.student import Features

_DEFAULTS = {"epoch": 5, "minCount": 1, "minn": 0, "maxn": 0, "wordNgrams": 1, "bucket": 2_000_000, "seed": 0}
_RANGES = {
    "epoch": (1, 10**6),
    "minCount": (0, 2**31 - 1),
    "minn": (0, limits.MAX_NGRAM),
    "maxn": (0, limits.MAX_NGRAM),
    "wordNgrams": (1, limits.MAX_NGRAM),
    "bucket": (0, limits.MAX_ROWS),
    "seed": (0, 2**32 - 1),
}
_OTHER_SPELLINGS = {
    "min_count": "minCount",
    "word_ngrams": "wordNgrams",
    "lr_update_rate": "lrUpdateRate",
    "label_prefix": "label",
    "pretrained_vectors": "pretrainedVectors",
}
_POSITIONAL = (  # after the input
    "lr dim ws epoch minCount minCountLabel minn maxn neg wordNgrams loss bucket thread lrUpdateRate t label "
    "verbose pretrainedVectors seed autotuneValidationFile autotuneMetric autotunePredictions "
    "autotuneDuration autotuneModelSize"
)
_LOSSES = {"softmax": "softmax", "hs": "softmax", "ova": "ova", "one-vs-all": "ova", "ns": "ova"}
_BUCKET_VALUES = 200_000_000  # a .bin has a row for every bucket, and fastText's default one has so many


class _IdleArguments(TypedDict, total=False):
    """They have no effect."""

    lr: float
    dim: int
    ws: int
    minCountLabel: int
    neg: int
    lrUpdateRate: int
    t: float
    pretrainedVectors: StrPath
    autotuneMetric: str
    autotunePredictions: int
    autotuneDuration: int
    autotuneModelSize: str


class SupervisedArguments(_IdleArguments, total=False):
    """fastText's, with its defaults."""

    epoch: int
    minCount: int
    minn: int
    maxn: int
    wordNgrams: int
    loss: Literal["softmax", "hs", "ns", "ova", "one-vs-all"]
    bucket: int
    thread: int
    label: str
    verbose: int
    seed: int
    autotuneValidationFile: StrPath


def by_name(positional: tuple[Any, ...], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments under fastText's main spellings."""
    names = _POSITIONAL.split()
    if len(positional) > len(names):
        raise TypeError(f"train_supervised() takes at most {len(names) + 1} positional arguments")
    given = dict(zip(names, positional, strict=False))
    for spelling, value in keywords.items():
        if (name := _OTHER_SPELLINGS.get(spelling, spelling)) in given:
            raise TypeError(f"train_supervised() got multiple values for argument {name!r}")
        given[name] = value
    return given


def train(path: StrPath, arguments: dict[str, Any]) -> tuple[Contents, int]:
    """The model, with a row for every bucket, and its number of epochs."""
    given = _checked(arguments)
    values = _DEFAULTS | given
    threads = parallel.thread_count(given.get("thread"))
    labelled = LabelledTexts(path, format="lines", prefix=given.get("label", LABEL_PREFIX), raw_bytes=True)
    features = Features(values["wordNgrams"], values["minn"], values["maxn"])
    if not values["bucket"]:
        features = Features(1, 0, 0)
    tunes = bool(given.get("autotuneValidationFile"))
    chooses_features = tunes and given.keys().isdisjoint({"wordNgrams", "minn", "maxn", "bucket"})
    scratch = Scratch()
    with explaining(scratch.guards), parallel.single_threaded_blas():
        examples = read_examples(labelled, TextRule("whitespace"), scratch, strict=False, threads=threads)
        labels = len(examples.label_names)
        plan = Plan(
            _LOSSES[given.get("loss", "softmax")],
            np.ones(labels, np.float32),
            threads,
            values["seed"],
            features=None if chooses_features else features,
            epochs=given.get("epoch") if tunes else values["epoch"],
            min_count=values["minCount"],
            most_buckets=max(1, min(values["bucket"], _BUCKET_VALUES // labels)),
            for_fasttext=True,
        )
        school = School(examples, plan)
        school.study()
        school.study_held_out()
        return school.contents(), school.epochs


def _checked(given: dict[str, Any]) -> dict[str, Any]:
    if unknown := given.keys() - SupervisedArguments.__annotations__.keys():
        raise TypeError(f"train_supervised() got an unexpected keyword argument {min(unknown)!r}")
    for name, (least, most) in _RANGES.items():
        value = given.get(name, least)
        if not isinstance(value, Integral) or not least <= int(value) <= most:
            raise OptionError(f"{name} must be a whole number from {least:,} to {most:,}, not {value!r}")
    if given.get("loss", "softmax") not in _LOSSES:
        raise OptionError(f"loss must be one of {', '.join(_LOSSES)}, not {given['loss']!r}")
    if given.get("label") == "":
        raise OptionError("label must not be empty: it is what each label starts with")
    if given.get("maxn", 0) < given.get("minn", 0):  # no length is in the range
        given = given | {"minn": 0, "maxn": 0}
    if idle := [name for name in given if name in _IdleArguments.__annotations__]:
        message = f"these arguments have no effect on ftstore's training: {', '.join(idle)}"
        warnings.warn(message, stacklevel=4)
    return given
