"""Pickles, the search path, and the recipes of docs/batch-jobs.md on the real engines."""

import os
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from store_samples import mark, marks, model_file

from ftstore import ModelChangedError, Store, StoreError

RECIPES = Path(__file__).parents[2] / "docs" / "batch-jobs.md"
# One machine stands in for many: pickles name a folder that no worker has.
FAR_AWAY = """
import ftstore

def far_away(model, reduce=ftstore.Model.__reduce__):
    reopen, files = reduce(model)
    return reopen, tuple((path.replace("/vectors/", "/absent/"), digest) for path, digest in files)

ftstore.Model.__reduce__ = far_away
"""


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.delenv("FTSTORE_PATH", raising=False)
    with Store(tmp_path / "vectors") as store:
        store.add("de", model_file(tmp_path, 10))
        store.set_words("de", {"own": [1] * 4})
        yield store


def test_a_pickled_store_follows_swaps_and_a_pickled_model_does_not(store, tmp_path):
    pickled = pickle.dumps((store, store["de"]))
    store.add("de", model_file(tmp_path, 11), own_words="drop")
    again, model = pickle.loads(pickled)
    assert len(pickled) < 1000 and marks(again) == {"de": 11} and mark(model) == 10 and "own" in model


def test_a_copy_of_the_store_on_the_search_path_serves_both(store, tmp_path, monkeypatch):
    pickled_store, pickled_model = pickle.dumps(store), pickle.dumps(store["de"])
    store.close()
    copy = shutil.move(store.folder, tmp_path / "copy")
    with Store(tmp_path / "other") as other:
        other.add("de", model_file(tmp_path, 99))
    monkeypatch.setenv("FTSTORE_PATH", other.folder)
    with pytest.raises(StoreError, match=r"no copy .* on FTSTORE_PATH"):
        pickle.loads(pickled_store)
    with pytest.raises(ModelChangedError):
        pickle.loads(pickled_model)
    assert not os.path.exists(store.folder)

    monkeypatch.setenv("FTSTORE_PATH", f"{other.folder}{os.pathsep}{copy}")
    for model in (pickle.loads(pickled_store)["de"], pickle.loads(pickled_model)):
        assert mark(model) == 10 and "own" in model

    monkeypatch.delenv("FTSTORE_PATH")
    shutil.copytree(copy, tmp_path / "work" / "vectors")
    monkeypatch.chdir(tmp_path / "work")
    assert marks(pickle.loads(pickled_store)) == {"de": 10}


def test_a_shipped_file_is_found_on_sys_path_by_its_content(store, tmp_path, monkeypatch):
    pickled, files = pickle.dumps(store["de"]), store.files("de")
    for folder in ("wrong", "shipped"):
        (tmp_path / folder).mkdir()
    for path in files:
        shutil.copyfile(path, tmp_path / "shipped" / Path(path).name)
        shutil.copyfile(model_file(tmp_path, 99), tmp_path / "wrong" / Path(path).name)
    store.close()
    shutil.move(store.folder, tmp_path / "gone")
    monkeypatch.setattr(sys, "path", [str(tmp_path / "wrong"), *sys.path, str(tmp_path / "shipped")])
    assert mark(model := pickle.loads(pickled)) == 10 and "own" in model


@pytest.fixture
def run_recipe(store, tmp_path, lee_lossless, lee_sentences):
    """Runs a recipe, and returns the texts and their right vectors."""
    store.add("de", lee_lossless, own_words="drop")
    store.set_words("de", {"the": np.arange(48), "Größe": np.ones(48)})
    texts = [f"Größe {' '.join(story[at : at + 12])}" for at in range(8) for story in lee_sentences] + [""]
    (tmp_path / "texts.txt").write_text("\n".join(texts) + "\n", "utf-8")

    def run(heading, prelude):
        section = RECIPES.read_text("utf-8").partition(f"\n## {heading}\n")[2]
        recipe = re.search(r"```python\n(.*?)```", section, re.DOTALL)[1]
        (tmp_path / "job.py").write_text(prelude + recipe)
        settings = {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1", "TMPDIR": str(tmp_path)}
        # Java's optimizing compiler takes longer than so short a job.
        settings["JAVA_TOOL_OPTIONS"] = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
        command = [sys.executable, "job.py"]
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | settings, capture_output=True, timeout=300
        )
        assert done.returncode == 0, done.stderr.decode()[-3000:]
        return texts, store["de"].embed(texts)

    return run


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_the_multiprocessing_recipe(run_recipe, tmp_path, method):
    prelude = f"import multiprocessing; multiprocessing.set_start_method({method!r}, force=True)\n"
    _, expected = run_recipe("multiprocessing", prelude)
    np.testing.assert_array_equal(np.load(tmp_path / "vectors.npy"), expected)


def test_the_dask_recipe(run_recipe, tmp_path):
    pytest.importorskip("distributed")
    _, expected = run_recipe("Dask", FAR_AWAY)
    np.testing.assert_array_equal(np.load(tmp_path / "vectors.npy"), expected)


def test_the_spark_recipe(run_recipe, tmp_path):
    pytest.importorskip("pyspark")
    parquet = pytest.importorskip("pyarrow.parquet")
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        pytest.skip("Spark needs Java")
    texts, expected = run_recipe("Spark", FAR_AWAY)
    table = parquet.read_table(tmp_path / "vectors.parquet").to_pydict()
    assert sorted(zip(table["value"], table["vector"], strict=True)) == sorted(
        zip(texts, expected.tolist(), strict=True)
    )
