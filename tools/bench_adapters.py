"""The adapters, the transformer, export, to_gensim and eval, beside gensim or fasttext on one thread."""

import logging
import os
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import harness
import models
import numpy as np
import queries

import ftstore

HEADING = ("call", "peer", "ftstore", "ratio", "target", "verdict")
Row = tuple[str, ...]
Case = tuple[str, Callable[[Any, Any], object], Sequence[Any]]  # a name, the call on (model, item), the items


def row(name: str, theirs: float, ours: float, target: int = 2) -> Row:
    ratio = theirs / ours
    times = map(harness.duration, (theirs, ours))
    return name, *times, f"{ratio:.1f}×", f"{target}×", harness.verdict(ratio >= target)


def compare(peer: Any, adapter: Any, cases: Sequence[Case]) -> list[Row]:
    rows = []
    for name, call, items in cases:
        times = []
        for model in (peer, adapter):
            call(model, items[0])  # both peers compute every norm on their first search
            times.append(harness.seconds_each(partial(call, model), items, 3))
        rows.append(row(name, times[0], times[1], 3 if name == "similarity" else 2))
    return rows


def gensim_cases(kv: Any) -> list[Case]:
    words, unseen = queries.known_text(20_000), queries.unseen(2000)
    lines = [line.split() for line in queries.sentences(1000) if line.split()]
    pairs = list(zip(words[:5000], words[5000:], strict=False))
    groups = [words[at : at + 5] for at in range(0, 5000, 5)]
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
        ("index_to_key[i]", lambda kv, at: kv.index_to_key[at], range(20_000)),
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


def whole_model_rows(kv: Any, model: ftstore.Model) -> list[Row]:
    from gensim.models import KeyedVectors
    from gensim.test.utils import datapath

    from ftstore.sklearn import TextVectorizer

    def timed(name: str, theirs: Callable[[], object], ours: Callable[[], object]) -> None:
        rows.append(row(name, harness.best_seconds(theirs, 3), harness.best_seconds(ours, 3)))

    rows: list[Row] = []
    texts = [line for line in queries.sentences(5000) if line.split()]
    transformer = TextVectorizer(model).fit()
    timed(
        f"transformer, {len(texts):,} texts (a loop of get_sentence_vector)",
        lambda: np.stack([kv.get_sentence_vector(text.split()) for text in texts]),
        lambda: transformer.transform(texts),
    )
    with tempfile.TemporaryDirectory(dir=models.CACHE) as folder:
        theirs, ours = os.path.join(folder, "theirs"), os.path.join(folder, "ours")
        for format in ("text", "binary"):
            timed(
                f"export as {format} (save_word2vec_format, which does not sync)",
                partial(kv.save_word2vec_format, theirs, binary=format == "binary"),
                partial(ftstore.export, model, ours, format=format),
            )
        load = partial(KeyedVectors.load_word2vec_format, ours, binary=True)
        timed("to_gensim (load_word2vec_format, binary)", load, model.to_gensim)
        # gensim takes minutes over all the analogies, so both get every twentieth.
        with open(datapath("questions-words.txt"), encoding="utf-8") as lines, open(theirs, "w") as part:
            part.writelines([": all\n", *[line for line in lines if line[0] != ":"][::20]])
        timed(
            "eval, a twentieth of the analogies",
            partial(kv.evaluate_word_analogies, theirs),
            partial(ftstore.evaluate, model, analogies=theirs),
        )
    for name in ("wordsim353.tsv", "simlex999.txt"):
        timed(
            f"eval, {name} (gensim gives no interval)",
            partial(kv.evaluate_word_pairs, datapath(name)),
            partial(ftstore.evaluate, model, pairs=datapath(name)),
        )
    return rows


def beside_gensim(path: str) -> list[Row]:
    from gensim.models.fasttext import load_facebook_vectors

    logging.disable(logging.WARNING)
    kv, adapter = load_facebook_vectors(str(models.ENGLISH)), ftstore.gensim.load(path)
    return compare(kv, adapter, gensim_cases(kv)) + whole_model_rows(kv, adapter.model)


def beside_fasttext(path: str, classifier: str) -> list[Row]:
    import fasttext

    words, lines, few = queries.known_text(20_000), queries.sentences(2000), queries.vocabulary(5)
    vectors: list[Case] = [
        ("get_word_vector", lambda ft, word: ft.get_word_vector(word), words),
        ("get_word_vector, unseen", lambda ft, word: ft.get_word_vector(word), queries.unseen(2000)),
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
        ("predict, a list of 2,000 lines", lambda ft, batch: ft.predict(batch), [lines]),
    ]
    return [
        row
        for source, built, cases in [
            (models.ENGLISH, path, vectors),
            (models.LANGUAGE_ID, classifier, labels),
        ]
        for row in compare(fasttext.load_model(str(source)), ftstore.fasttext.load_model(built), cases)
    ]


def main() -> None:
    path = str(models.built(models.ENGLISH, size="28MB", min_words="all"))
    classifier = str(models.built(models.LANGUAGE_ID))
    # ftstore starts a thread for each core that it may use, and the children inherit this limit.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print("Beside gensim, on English at 28 MB with every word kept\n")
    harness.print_table(HEADING, harness.isolated(beside_gensim, path))
    print("Beside fasttext\n")
    harness.print_table(HEADING, harness.isolated(beside_fasttext, path, classifier))


if __name__ == "__main__":
    main()
