"""The adapters, the transformer, export, to_gensim and eval, beside gensim or fasttext on one thread."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import ftstore
from tools.benchmarks import contenders, models, queries
from tools.benchmarks.cache import built
from tools.benchmarks.processes import keep_to_cores
from tools.benchmarks.scale import file_size, pick
from tools.benchmarks.table import OURS, Table
from tools.benchmarks.timing import Job, looping, race, wall

Case = tuple[str, Callable[[Any, Any], object], Sequence[Any]]  # a name, the call on (model, item), the items

NEEDS = ("gensim", "fasttext", "sklearn")
WORDS = pick(20_000, toy=2000)
SPEEDUP = 2
HIGHER_TARGETS = {"similarity": 3}


def run(table: Table) -> None:
    english, classifier = (
        built(models.ENGLISH, size=file_size(28), min_words="all"),
        built(models.LANGUAGE_ID),
    )
    keep_to_cores(1)
    beside_gensim(table, english)
    beside_fasttext(table, english, classifier)


def compare(table: Table, library: str, peer: Any, adapter: Any, cases: Sequence[Case]) -> None:
    for name, call, items in cases:
        call(peer, items[0])  # both peers compute every norm on their first search
        jobs = {library: looping(partial(call, peer), items), OURS: looping(partial(call, adapter), items)}
        seconds = race(jobs, items=len(items), turns=1)
        table.speed(f"`{name}`", seconds, HIGHER_TARGETS.get(name, SPEEDUP))


def beside_gensim(table: Table, path: Path) -> None:
    kv, adapter = contenders.load("gensim", models.ENGLISH).model, ftstore.gensim.load(path)
    compare(table, "gensim", kv, adapter, gensim_cases(kv))
    words = queries.vocabulary(100)
    same = sum(kv.get_index(word) == adapter.get_index(word) for word in words)
    table.answers("words at gensim's index", same, len(words))
    with models.scratch() as folder:
        for name, (theirs, ours) in whole_model_jobs(kv, adapter.model, folder).items():
            table.speed(name, race({"gensim": theirs, OURS: ours}, turns=1, clock=wall), SPEEDUP)


def gensim_cases(kv: Any) -> list[Case]:
    words, unseen = queries.known_text(WORDS), queries.unseen(WORDS // 10)
    lines = [line.split() for line in queries.sentences(WORDS // 20) if line.split()]
    pairs = list(zip(words[: WORDS // 4], words[WORDS // 4 :], strict=False))
    groups = [words[at : at + 5] for at in range(0, WORDS // 4, 5)]
    few = queries.vocabulary(10)
    near = [(word, kv.most_similar(word, topn=20)[-1][0]) for word in few[:5]]
    far = list(zip(few[:5], few[5:], strict=True))
    return [
        ("kv[word]", lambda kv, word: kv[word], words),
        ("kv[unseen word]", lambda kv, word: kv[word], unseen),
        ("kv[1,000 words]", lambda kv, batch: kv[batch], [words[:1000], words[1000:2000]]),
        ("word in kv", lambda kv, word: word in kv, words),
        ("has_index_for", lambda kv, word: kv.has_index_for(word), words),
        ("get_index", lambda kv, word: kv.get_index(word), words),
        ("key_to_index[word]", lambda kv, word: kv.key_to_index[word], words),
        ("index_to_key[i]", lambda kv, at: kv.index_to_key[at], range(min(WORDS, len(kv)))),
        ("get_vector", lambda kv, word: kv.get_vector(word), words),
        ("get_vector(norm=True)", lambda kv, word: kv.get_vector(word, norm=True), words),
        ("get_mean_vector, 5 words", lambda kv, group: kv.get_mean_vector(group), groups),
        ("get_sentence_vector", lambda kv, line: kv.get_sentence_vector(line), lines),
        ("similarity", lambda kv, pair: kv.similarity(*pair), pairs),
        ("distance", lambda kv, pair: kv.distance(*pair), pairs),
        ("n_similarity, 2 and 3 words", lambda kv, group: kv.n_similarity(group[:2], group[2:]), groups),
        ("doesnt_match, 5 words", lambda kv, group: kv.doesnt_match(group), groups),
        ("most_similar_to_given, 5 words", lambda kv, group: kv.most_similar_to_given("king", group), groups),
        ("distances, 5 words", lambda kv, group: kv.distances("king", group), groups),
        ("distances, every word", lambda kv, word: kv.distances(word), few[:3]),
        ("most_similar", lambda kv, word: kv.most_similar(word), few),
        ("most_similar(topn=None)", lambda kv, word: kv.most_similar(word, topn=None), few[:3]),
        ("similar_by_word", lambda kv, word: kv.similar_by_word(word), few),
        ("similar_by_vector", lambda kv, vector: kv.similar_by_vector(vector), list(kv[few])),
        (
            "most_similar_cosmul, 3 words",
            lambda kv, word: kv.most_similar_cosmul([word, "woman"], "man"),
            few[:3],
        ),
        ("rank, 20th neighbour", lambda kv, pair: kv.rank(*pair), near),
        ("rank, any word", lambda kv, pair: kv.rank(*pair), far),
        ("closer_than, 20th neighbour", lambda kv, pair: kv.closer_than(*pair), near),
        ("closer_than, any word", lambda kv, pair: kv.closer_than(*pair), far),
    ]


def whole_model_jobs(kv: Any, model: ftstore.Model, folder: Path) -> dict[str, tuple[Job, Job]]:
    """gensim's way and ftstore's, in an order that writes each file before it is read."""
    from gensim.models import KeyedVectors

    texts = [line for line in queries.sentences(WORDS // 4) if line.split()]
    transformer = ftstore.sklearn.TextVectorizer(model).fit()
    theirs, ours, analogies = (str(folder / name) for name in ("theirs", "ours", "analogies.txt"))
    # gensim takes minutes over all the analogies, so both get every twentieth.
    lines = models.gensim_data("questions-words.txt").read_text("utf-8").splitlines(keepends=True)
    Path(analogies).write_text("".join([": all\n", *[line for line in lines if line[0] != ":"][::20]]))

    jobs: dict[str, tuple[Job, Job]] = {}
    jobs[f"transformer, {len(texts):,} texts (a loop of get_sentence_vector)"] = (
        lambda: np.stack([kv.get_sentence_vector(text.split()) for text in texts]),
        lambda: transformer.transform(texts),
    )
    for format in ("text", "binary"):
        jobs[f"export as {format} (save_word2vec_format, which does not sync)"] = (
            partial(kv.save_word2vec_format, theirs, binary=format == "binary"),
            partial(ftstore.export, model, ours, format=format),
        )
    jobs["to_gensim (load_word2vec_format, binary)"] = (
        partial(KeyedVectors.load_word2vec_format, ours, binary=True),
        model.to_gensim,
    )
    jobs["eval, a twentieth of the analogies"] = (
        partial(kv.evaluate_word_analogies, analogies),
        partial(ftstore.evaluate, model, analogies=analogies),
    )
    for name in ("wordsim353.tsv", "simlex999.txt"):
        jobs[f"eval, {name} (gensim gives no interval)"] = (
            partial(kv.evaluate_word_pairs, str(models.gensim_data(name))),
            partial(ftstore.evaluate, model, pairs=models.gensim_data(name)),
        )
    return jobs


def beside_fasttext(table: Table, english: Path, classifier: Path) -> None:
    import fasttext

    words, lines, few = queries.known_text(WORDS), queries.sentences(WORDS // 10), queries.vocabulary(5)
    vectors: list[Case] = [
        ("get_word_vector", lambda ft, word: ft.get_word_vector(word), words),
        ("get_word_vector, unseen", lambda ft, word: ft.get_word_vector(word), queries.unseen(WORDS // 10)),
        ("get_sentence_vector", lambda ft, line: ft.get_sentence_vector(line), lines),
        ("get_word_id", lambda ft, word: ft.get_word_id(word), words),
        ("get_dimension", lambda ft, _: ft.get_dimension(), words),
        ("get_words", lambda ft, _: ft.get_words(), [None]),
        ("get_nearest_neighbors", lambda ft, word: ft.get_nearest_neighbors(word), few),
        ("get_analogies", lambda ft, word: ft.get_analogies(word, "man", "woman"), few),
    ]
    labels: list[Case] = [
        ("predict, one line (language ID)", lambda ft, line: ft.predict(line), lines),
        ("predict, one line, k=5", lambda ft, line: ft.predict(line, k=5), lines),
        ("predict, a list of lines", lambda ft, batch: ft.predict(batch), [lines]),
    ]
    for source, path, cases in [(models.ENGLISH, english, vectors), (models.LANGUAGE_ID, classifier, labels)]:
        compare(table, "fasttext", fasttext.load_model(str(source)), ftstore.fasttext.load_model(path), cases)
