"""Pickles that release 0.1.0 wrote, of the golden files in a folder that is gone. Never remake them."""

import base64
import json
import pickle
import shutil
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

import ftstore

TESTS = Path(__file__).parents[1]
PICKLES = json.loads((TESTS / "golden" / "pickles-0.1.0.json").read_text())


@pytest.fixture
def load(tmp_path, monkeypatch):
    shutil.copytree(TESTS / "store" / "golden-1", tmp_path / "golden-1")
    for name in ("pq.fts", "ova.fts"):
        shutil.copy(TESTS / "golden" / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FTSTORE_PATH", str(tmp_path / "golden-1"))
    return lambda name: pickle.loads(base64.b64decode(PICKLES[name]))


def test_models_and_adapters(load):
    model = ftstore.open("pq.fts")
    for name in ("model", "keyed_vectors"):
        assert_array_equal(load(name)["house"], model["house"])
    assert list(load("keys")) == list(load("indexes")) == list(model)
    assert load("fasttext").predict("the house")[0] == (ftstore.open("ova.fts").predict("the house")[0][0],)
    for transformer in (load("transformer").set_params(model="pq.fts"), load("transformer_over_model")):
        assert_array_equal(transformer.transform(["the house"]), model.embed(["the house"]))


def test_a_store_and_its_models(load):
    store = load("store")
    assert load("entry") == store.entries()[0]
    assert list(load("stored_model")) == list(store[store.entries()[0].name])


def test_errors(load):
    assert type(load("error")) is ftstore.FormatError
    assert isinstance(load("missing"), FileNotFoundError)
