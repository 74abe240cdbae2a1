import json
import os

import numpy as np
import pytest
from fasttext_files import counted

import ftstore
from ftstore.cli import main
from ftstore.evaluation import plot


@pytest.fixture(scope="module")
def source():
    return counted(np.random.default_rng(0).normal(size=(600, 16)).astype("f4"))


@pytest.fixture(scope="module")
def swept(source):
    return ftstore.sweep(source, ["20KB", 100, "8KB"], ["auto", "int8", "rehash"], pairs=[])


def test_each_size_and_method_is_built_or_refused(swept):
    assert [point[:2] for point in swept.points] == [
        (m, size) for m in ("auto", "int8") for size in (8000, 20_000)
    ]
    assert all(point.evaluation.size <= point.budget for point in swept.points)
    small, large = (each.measures() for each in swept.series()["auto"])
    assert large["vocabulary error"] < small["vocabulary error"]
    assert [each.method for each in swept.refused] == ["auto", "int8", "rehash", "rehash", "rehash"]
    assert f"{small['vocabulary error']:.5f}" in str(swept) and "smallest size that works" in str(swept)


def test_own_methods_kept_files_and_one_reading_of_the_source(source, tmp_path):
    once = iter(source[0]), *source[1:]
    (point,) = ftstore.sweep(
        once, "20KB", {"short": {"dim": 4}}, keep=tmp_path / "new", pairs=[], codec="float16"
    ).points
    assert os.listdir(tmp_path / "new") == ["short-20000.fts"]
    assert ftstore.open(point.evaluation.model).dim == 4
    assert ftstore.evaluate(point.evaluation.model, source, pairs=[]) == point.evaluation


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"methods": ["zip"]}, "unknown method"),
        ({"methods": {"mine": {"size": 5}}}, "cannot set 'size'"),
        ({"methods": {"../mine": {}}}, "file's name"),
        ({"sizes": ["big"]}, "size must be"),
        ({"sizes": [10]}, "no build of the sweep is possible"),
        ({"colour": 1}, "no option 'colour'"),
        ({"keep": __file__}, "cannot write"),
    ],
)
def test_bad_options(source, options, cause):
    with pytest.raises(ftstore.FtstoreError, match=cause):
        ftstore.sweep(source, **options)


def test_the_plot_takes_other_series(swept, tmp_path):
    pytest.importorskip("matplotlib")
    extra = {"_other $x^$ <b>": [{"size": 9000, "text error": 0.0}], "again": swept.series()["auto"]}
    swept.plot(tmp_path / "plot.svg", extra, ["text error", "neighbour overlap"])
    image = (tmp_path / "plot.svg").read_text("utf-8")
    assert all(
        name in image for name in ("int8", "again", "_other $x^$ &lt;b&gt;", "running text", "overlap")
    )
    assert "vocabulary" not in image
    with pytest.raises(ftstore.OptionError, match="no series has the measure"):
        plot(extra, tmp_path / "plot.png", ["speed"])


def test_command(lee_bin, tmp_path, capsys):
    pytest.importorskip("matplotlib")
    arguments = ["sweep", str(lee_bin), "--sizes", "150KB", "--methods", "rehash", "--no-defaults", "--plot"]
    assert main([*arguments, str(tmp_path / "plot.doc")]) == 1
    assert "must end in .png" in capsys.readouterr().err
    assert main([*arguments, str(tmp_path / "plot.png"), "--json"]) == 0
    (point,) = json.loads(capsys.readouterr().out)["points"]
    assert point["method"] == "rehash" and point["evaluation"]["cosines"]["text"]["mean"] > 0.9
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
