"""Reports at the prompt and in a notebook."""

from xml.etree import ElementTree

import numpy as np
import pytest

import ftstore

MARKUP = "<b onclick='x()'>R&amp;D $1$"


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """Each kind of report, with markup in the names of its files and methods."""
    folder = tmp_path_factory.mktemp("reports")
    model, pairs = folder / f"{MARKUP}.fts", folder / f"{MARKUP}.tsv"
    words = [f"w{number}" for number in range(50)]
    pairs.write_text("".join(f"w0\t{word}\t{score}\n" for score, word in enumerate(words[1:])))
    rows = np.random.default_rng(0).standard_normal((50, 8))
    return {
        "build": ftstore.build((words, rows), model, codec="float32"),
        "evaluation": ftstore.evaluate(model, model, pairs=pairs),
        "sweep": ftstore.sweep(model, [10, "1MB"], {MARKUP: {"codec": "int8"}}, pairs=pairs),
    }


def page(report):
    return ElementTree.fromstring(report._repr_html_().replace("<br>", "<br/>"))


@pytest.mark.parametrize("kind", ["build", "evaluation", "sweep"])
def test_the_prompt_and_a_notebook_show_the_printed_words(reports, kind):
    report = reports[kind]
    assert repr(report) == str(report) and MARKUP in str(report).splitlines()[0]
    assert " ".join(page(report).itertext()).split() == str(report).split()


def test_a_notebook_gets_real_tables(reports):
    heading, row = ([cell.text for cell in row] for row in page(reports["sweep"]).iter("tr"))
    assert heading[:3] == ["method", "size", "words"] and (row[0], row[2]) == (MARKUP, "50")
    assert len(page(reports["evaluation"]).findall("table")) == 2


def test_a_sweeps_points_take_a_line(reports):
    assert repr(reports["sweep"].points) == f"[<Point {MARKUP!r} at 1.00 MB: 50 words>]"
