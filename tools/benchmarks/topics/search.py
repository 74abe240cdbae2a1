"""Nearest neighbours beside the strongest peer of each job. Recall is always against the float32 original.

With FTSTORE_KERNELS=avx2 it measures what most laptops get, and holds the peers to AVX2 where they allow it.
"""

import math
import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import ftstore
from tools.benchmarks import cache, contenders, models, peers
from tools.benchmarks.cache import built
from tools.benchmarks.indexes import NEAREST, SEARCHERS, Searcher
from tools.benchmarks.peers import Races
from tools.benchmarks.processes import isolated, memory, private_memory_samples
from tools.benchmarks.scale import file_size, pick
from tools.benchmarks.table import OURS, Table, duration, size
from tools.benchmarks.timing import best, looping, race, wall

NEEDS = ("gensim", "faiss")
SOURCES = {"English": models.ENGLISH, **pick({"German": models.GERMAN}, toy={})}
# Files of other shapes, which have no targets: shared rows, another tool's codes, tokens, and a set size.
OTHERS = {
    "English web": (models.ENGLISH_WEB, {}),
    "Russian": (models.RUSSIAN, {}),
    "WordLlama": (models.TOKEN_MODELS["bpe"], {}),
    "English at 28 MB": (models.ENGLISH, {"size": file_size(28)}),
    "English at 28 MB, with a row for every word": (
        models.ENGLISH,
        {"size": file_size(28), "min_words": "all"},
    ),
}
QUERIES = pick(1000, toy=60)
RECALLS = (0.95, 0.98)
TARGETS = {"exact": 6, "every word's score": 1, "`most_similar_cosmul`": 1, "all exact in one call": 2}
TWO_THREADS_TARGET, APPROXIMATE_TARGET = 4, 2
WITHOUT_A_SWITCH = ("rabitqlib", "usearch")  # these always take the widest instructions that they find


def run(table: Table) -> None:
    set_the_peers_level()
    for name, source in SOURCES.items():
        with table.unless_absent(name):
            report_exact(table, name, source)
            report_approximate(table, name, source)
    for name, (source, options) in OTHERS.items():
        with table.unless_absent(name):
            for job, seconds in isolated(beside_its_own_vectors, built(source, **options)).items():
                table.speed(f"{name}: {job}", seconds)


def processor_flags() -> list[str]:
    listing = Path("/proc/cpuinfo")
    return listing.read_text().split() if listing.exists() else []


def is_held_to_avx2() -> bool:
    return os.environ.get("FTSTORE_KERNELS") == "avx2" and "avx512vl" in processor_flags()


def set_the_peers_level() -> None:
    """Libraries read these as they load, so every race needs a fresh process.

    OpenBLAS is always told, since the one inside faiss may not know the processor, and then runs at a quarter
    of its speed.
    """
    if is_held_to_avx2():
        found = np.show_config("dicts")["SIMD Extensions"].get("found", ())
        wider = [name for name in found if name.startswith(("AVX512", "X86_V4"))]
        os.environ["NPY_DISABLE_CPU_FEATURES"] = " ".join(wider)
        os.environ["FAISS_SIMD_LEVEL"] = "AVX2"
        os.environ["FAISS_OPT_LEVEL"] = "avx2"  # for the releases that have a module for each level
        os.environ["OPENBLAS_CORETYPE"] = "Haswell"
    elif "avx512vl" in processor_flags():
        os.environ["OPENBLAS_CORETYPE"] = "SkylakeX"
    elif "avx2" in processor_flags():
        os.environ["OPENBLAS_CORETYPE"] = "Haswell"


def with_its_level(library: str) -> str:
    return f"{library} (not held to AVX2)" if is_held_to_avx2() and library in WITHOUT_A_SWITCH else library


@cache.kept("units.npy", made_by=("ftstore",))
def unit_rows(target: Path, source: Path) -> None:
    model = ftstore.open(source)
    np.save(target, contenders.unit(model[list(model)]))


def asked_rows(source: Path) -> np.ndarray:
    """Alternately a word drawn by use (log-uniform in rank) and one drawn evenly."""
    count, rng = len(np.load(unit_rows(source), mmap_mode="r")), np.random.default_rng(7)
    by_use, evenly = count ** rng.random(QUERIES // 2) - 1, rng.integers(count, size=QUERIES // 2)
    return np.stack([by_use, evenly], axis=1).ravel().astype(int)


def asked_words(source: Path) -> list[str]:
    words = list(ftstore.open(built(source)))
    return [words[row] for row in asked_rows(source)]


@cache.kept("neighbours.npy", made_by=("ftstore",))
def true_neighbours(target: Path, source: Path) -> None:
    rows = np.load(unit_rows(source), mmap_mode="r")
    parts = np.split(asked_rows(source), 10)
    np.save(
        target, np.vstack([np.argpartition(-rows[part] @ rows.T, NEAREST)[:, :NEAREST] for part in parts])
    )


def report_exact(table: Table, name: str, source: Path) -> None:
    path, words = built(source), asked_words(source)
    for job, seconds in isolated(exact_speeds, source, words).items():
        table.speed(f"{name}: {job}", seconds, TARGETS[job])
    seconds = isolated(two_thread_speeds, source, words[:30], threads=2)
    table.speed(f"{name}: exact, on two threads each", seconds, TWO_THREADS_TARGET)

    model = ftstore.open(path)
    sketched = best(
        looping(partial(model.most_similar, approximate=True), words[:200]), items=len(words[:200])
    )
    table.figure(f"{name}: `approximate=True` on the default file", sketched, duration)
    table.figure(f"{name}: private memory of searches", isolated(footprint, path, words[:20]), size)
    right = sum(finds_the_best(model, word) for word in words[:20])
    table.answers(f"{name}: exact searches that agree with every word's score", right, 20)


def finds_the_best(model: ftstore.Model, word: str) -> bool:
    vector = model[word]
    found = [cosine for _, cosine in model.most_similar(vector, topn=10)]
    return np.allclose(found, np.sort(model.most_similar(vector, topn=None))[::-1][:10], atol=1e-4)


def mapped_and_adapter(source: Path) -> tuple[Any, Any]:
    theirs = contenders.gensim_mapped(contenders.gensim_file(source))
    theirs.fill_norms()
    return theirs, ftstore.gensim.load(built(source))


def exact_speeds(source: Path, words: list[str]) -> Races:
    import faiss

    theirs, ours = mapped_and_adapter(source)

    def beside_gensim(their_call: Any, our_call: Any, asked: list[Any]) -> dict[str, float]:
        return race({"gensim": looping(their_call, asked), OURS: looping(our_call, asked)}, items=len(asked))

    rows = np.load(unit_rows(source))
    flat, vectors = faiss.IndexFlatIP(rows.shape[1]), rows[asked_rows(source)]
    flat.add(rows)
    batch = {
        "faiss's flat index": partial(flat.search, vectors, NEAREST),
        OURS: partial(ours.model.most_similar_batch, words, threads=1),
    }
    search = partial(ours.most_similar, threads=1)
    return {
        "exact": beside_gensim(theirs.most_similar, search, words[:30]),
        "every word's score": beside_gensim(
            partial(theirs.most_similar, topn=None), partial(search, topn=None), words[:6]
        ),
        "`most_similar_cosmul`": beside_gensim(
            partial(theirs.most_similar_cosmul, negative=[words[-2]]),
            partial(ours.most_similar_cosmul, negative=[words[-2]]),
            [[word, words[-1]] for word in words[:6]],
        ),
        "all exact in one call": race(batch, turns=2, repeats=1),
    }


def two_thread_speeds(source: Path, words: list[str]) -> dict[str, float]:
    theirs, ours = mapped_and_adapter(source)
    calls = {"gensim": theirs.most_similar, OURS: partial(ours.most_similar, threads=2)}
    # One turn each: OpenBLAS's threads spin for a while after their work, and would take a core from ftstore.
    jobs = {name: looping(calls[name], words) for name in (OURS, "gensim")}
    return race(jobs, items=len(words), turns=1, clock=wall)


def footprint(path: Path, words: list[str]) -> int:
    model, before = ftstore.open(path), memory()
    with private_memory_samples() as samples:
        for word in words:
            model.most_similar(word, threads=1)
            model.most_similar(word, approximate=True)
    return max(*samples, memory()) - before


def report_approximate(table: Table, name: str, source: Path) -> None:
    present = [OURS, *filter(peers.installed, SEARCHERS)]
    sizes, times = {}, {}
    for library in present:
        sizes[library], times[library] = isolated(at_recalls, library, source)
    for recall in RECALLS:
        seconds = dict.fromkeys(SEARCHERS) | {library: times[library][recall] for library in present}
        seconds = {with_its_level(library): time for library, time in seconds.items()}
        table.speed(f"{name}: approximate, at a recall of {recall}", seconds, APPROXIMATE_TARGET)
    table.figure(f"{name}: its rows and index", sizes.pop(OURS), size, beside=sizes)


def our_searcher(source: Path) -> Searcher:
    model = ftstore.open(built(source, codec="int8", index=True, max_ngrams=0))
    words, rows = asked_words(source), {word: row for row, word in enumerate(model)}
    return Searcher(
        size=model.info()["search_index"]["size"] + contenders.bytes_of_word_rows(model),
        efforts=[0.9, 0.93, 0.95, 0.97, 0.98, 0.987, 0.993],
        search=lambda recall: [model.most_similar(word, approximate=recall) for word in words],
        row_of=lambda pair: rows[pair[0]],
    )


def at_recalls(library: str, source: Path) -> tuple[int, dict[float, float]]:
    """The index's size, and a query's time at each recall, between the two efforts that lie around it."""
    asked, units = asked_rows(source), unit_rows(source)
    if library == OURS:
        searcher = our_searcher(source)
    else:
        searcher = SEARCHERS[library](units, np.load(units, mmap_mode="r")[asked])
    nearest = np.load(true_neighbours(source)).tolist()
    truths = [set(rows) - {own} for rows, own in zip(nearest, asked, strict=True)]
    recalls, times = [], []
    for effort in searcher.efforts:
        found = (set(map(searcher.row_of, neighbours)) for neighbours in searcher.search(effort))
        recalls.append(
            np.mean([len(rows & true) / len(true) for rows, true in zip(found, truths, strict=True)])
        )
        times.append(best(partial(searcher.search, effort), items=len(asked)))
        if recalls[-1] >= RECALLS[-1]:
            break
    # A recall that is never reached takes for ever.
    return searcher.size, {recall: np.interp(recall, recalls, times, right=math.inf) for recall in RECALLS}


def beside_its_own_vectors(path: Path) -> Races:
    """gensim gets the file's decoded vectors, in memory."""
    model = ftstore.open(path)
    theirs, races = model.to_gensim(), {}
    theirs.fill_norms()
    asked = list(model[theirs.index_to_key[7 :: len(model) // 20]])
    for job, topn in {"exact": 10, "every word's score": None}.items():
        jobs = {
            "gensim": looping(partial(theirs.most_similar, topn=topn), asked),
            OURS: looping(partial(model.most_similar, topn=topn, threads=1), asked),
        }
        with np.errstate(invalid="ignore"):  # gensim divides by the length of a zero row
            races[job] = race(jobs, items=len(asked), turns=2)
    return races
