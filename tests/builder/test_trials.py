"""A default build tries its plans on samples, and shows how far it has come."""

import io
import sys
from functools import partial

import numpy as np
import pytest
import tqdm
from fasttext_files import clustered_rows, counted, write_bin

import ftstore
from ftstore.builder import neighbour_check, word_vectors
from ftstore.builder.promise import PromiseCheck

WORDS = ["".join(letters) for letters in np.random.default_rng(0).choice(list("abcdefghijklmnop"), (4000, 7))]


def with_ngrams(folder):
    return write_bin(folder / "m.bin", WORDS, clustered_rows(len(WORDS) + 6000, 24), minn=4, maxn=4)


def with_shared_rows(_):
    return counted(clustered_rows(2000, 24)[np.arange(4000) % 2000])


@pytest.mark.parametrize(
    ("source", "options"),
    [(with_ngrams, {}), (with_ngrams, {"max_words": 2000}), (with_shared_rows, {})],
    ids=["n-grams", "dropped words", "shared rows"],
)
def test_a_trial_on_a_sample_measures_what_the_finished_file_has(tmp_path, monkeypatch, source, options):
    monkeypatch.setattr(word_vectors, "_CHECK_WORDS", 100)
    monkeypatch.setattr(neighbour_check, "query_count", lambda *_: 10)
    try_plan, built, trials, compared = PromiseCheck.try_plan, PromiseCheck.built, [], []

    def noted(check, plan):
        trials.append((plan, try_plan(check, plan)))
        return trials[-1][1]

    def measured_whole(check, plan):
        whole = built(check, plan)
        ratios = np.max([measure(whole.contents) for measure in check.promise.measures], axis=0)
        compared.append((check.sample, tuple(ratios), next(r for tried, r in trials if tried is plan)))
        return whole

    monkeypatch.setattr(PromiseCheck, "try_plan", noted)
    monkeypatch.setattr(PromiseCheck, "built", measured_whole)
    ftstore.build(source(tmp_path), tmp_path / "m.fts", **options)
    [(sample, of_whole, of_sample)] = compared
    assert sample.words.mean() < 0.5 and not (sample.ngrams.size and sample.ngrams.all())
    assert of_whole == of_sample and 0 < max(of_whole) <= 1


def test_a_terminal_sees_each_stage_and_its_progress(tmp_path, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    def at_once(bar, **options):
        return bar(**options | {"delay": 0})

    monkeypatch.setattr(tqdm, "tqdm", partial(at_once, tqdm.tqdm))
    monkeypatch.setattr(sys, "stderr", screen := Terminal())
    ftstore.build(with_ngrams(tmp_path), tmp_path / "m.fts", codec="pq")
    bars = ["[preparing] reading words", "[weighing] weighing", "[planning] clustering", "[packing] encoding"]
    places = [screen.getvalue().index(bar) for bar in [*bars, "[measuring] finding neighbours", "\rwriting"]]
    assert places == sorted(places)
