"""floret on Finnish: agreement with spaCy and speed beside it, and a sized build's error beside plain PQ."""

import json
import shutil
from pathlib import Path

import numpy as np

import ftstore
from tools.benchmarks import models, peers
from tools.benchmarks.cache import built
from tools.benchmarks.contenders import mean_error
from tools.benchmarks.models import FINNISH
from tools.benchmarks.scale import pick
from tools.benchmarks.table import OURS, Table, size
from tools.benchmarks.timing import looping, race

NEEDS = ("faiss",)
WORDS = pick(10_000, toy=200)
CODE_BYTES, CODE_BITS = pick((10, 20, 50, 100), toy=(12,)), pick(8, toy=2)
SPEEDUP, SAME_VALUE = 4, 1e-4


def run(table: Table) -> None:
    samples = finnish_words()
    report_speed(table, samples)
    for code_bytes in CODE_BYTES:
        report_error(table, samples, code_bytes)


def finnish_words() -> dict[str, list[str]]:
    """Tokens drawn by their frequency, and distinct words that neither the pipeline nor a build has met."""
    frequencies, rng = json.loads(models.FINNISH_FREQUENCIES.read_text()), np.random.default_rng(0)
    words, shares = list(frequencies), np.fromiter(frequencies.values(), float)
    met = set(json.loads((FINNISH / "strings.json").read_text()))
    new = [word for word in words if word not in met]
    return {
        "running text": [words[at] for at in rng.choice(len(words), WORDS, p=shares / shares.sum())],
        "new words": [new[at] for at in rng.choice(len(new), WORDS, replace=False)],
    }


def report_speed(table: Table, samples: dict[str, list[str]]) -> None:
    paths = {"in place": FINNISH, "int8": built(FINNISH, codec="int8"), "default file": built(FINNISH)}
    lookups = {name: ftstore.open(path).__getitem__ for name, path in paths.items()}
    if peers.installed("spacy"):
        lookups["spaCy"] = peers.load("spacy").vocab.Vocab().from_disk(FINNISH).get_vector
        every = [word for words in samples.values() for word in words]
        gaps = [np.abs(lookups["in place"](word) - lookups["spaCy"](word)).max() for word in every]
        table.answers("vectors that are spaCy's", sum(gap <= SAME_VALUE for gap in gaps), len(every))
    for kind, words in samples.items():
        seconds = race({name: looping(lookup, words) for name, lookup in lookups.items()}, items=len(words))
        for name in paths:
            table.speed(
                f"{name}: a word of {kind}", {OURS: seconds[name], "spaCy": seconds.get("spaCy")}, SPEEDUP
            )


def report_error(table: Table, samples: dict[str, list[str]], code_bytes: int) -> None:
    """Plain PQ is faiss's, on every row alike. ftstore gets the size of its codes and float16 centroids."""
    original, rows = ftstore.open(FINNISH), np.load(FINNISH / "vectors", mmap_mode="r")
    budget = len(rows) * code_bytes + 2 * 256 * original.dim
    ours = ftstore.open(built(FINNISH, size=budget))
    with models.scratch() as folder, ftstore.open(plainly_quantized(rows, code_bytes, folder)) as plain:
        for kind, words in samples.items():
            error, theirs = (mean_error(model[words], original[words]) for model in (ours, plain))
            table.figure(f"at {size(budget)}: 1 − cosine on {kind}", error, beside={"plain PQ": theirs})


def plainly_quantized(rows: np.ndarray, code_bytes: int, folder: Path) -> Path:
    """A copy of the pipeline's folder, with the rows that the codes stand for."""
    import faiss

    quantizer = faiss.ProductQuantizer(rows.shape[1], code_bytes, CODE_BITS)
    quantizer.train(np.ascontiguousarray(rows[::10]))
    copy = shutil.copytree(FINNISH, folder / "plain", ignore=shutil.ignore_patterns("vectors"))
    with open(copy / "vectors", "wb") as file:
        np.save(file, quantizer.decode(quantizer.compute_codes(np.asarray(rows))))
    return copy
