"""The search of a default build, with trials whose real errors are known."""

import pytest
from fasttext_files import clustered_rows, counted

import ftstore
from ftstore.builder import compressing, steering
from ftstore.builder.candidates import PerKind


@pytest.fixture
def search(tmp_path, monkeypatch):
    """Builds with `ratio_of(the words' predicted error)` for each trial; gives the trials and the report."""

    def build(ratio_of):
        errors = []

        def keep_promise(planner, rules, size_of, try_plan):
            def made_up_trial(plan):
                errors.append(plan.words.errors(0).mean())
                return PerKind(text=0, vocabulary=ratio_of(errors[-1]), unseen=0)

            return steering.keep_promise(planner, rules, size_of, made_up_trial)

        monkeypatch.setattr(compressing, "keep_promise", keep_promise)
        return errors, ftstore.build(counted(clustered_rows(3000, 32)), tmp_path / "m.fts")

    return build


@pytest.mark.parametrize(("limit", "tightens"), [(2e-5, True), (4e-3, False)])
def test_the_file_follows_what_the_trials_say(search, limit, tightens):
    errors, report = search(lambda error: error / limit)
    assert (errors[0] > limit) == tightens
    error = 1 - report.cosines["vocabulary"]
    assert error < 1.1 * limit
    assert error > (0.2 * limit if tightens else 2 * errors[0])


def test_a_promise_that_no_plan_keeps_gives_exact_values(search):
    _, report = search(lambda error: 2)
    assert [tier["codec"] for tier in report.word_tiers] == ["float32"]
