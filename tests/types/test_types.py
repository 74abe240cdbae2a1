"""The types that editors see are true: they match the real values, and the lists that the code checks."""

import ast
import inspect
import subprocess
import sys
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

import numpy as np
import pytest
import token_samples

import ftstore
from ftstore.builder.hints import BuildOptions, TrainedBuildOptions
from ftstore.builder.options import FLAGS, SWITCH, Options
from ftstore.evaluation import Evaluator, sweeping
from ftstore.evaluation.evaluator import EvaluationOptions
from ftstore.model import Info

SCRIPT = ast.parse(Path(__file__).with_name("user_script.py").read_text("utf-8"))
SECTIONS = [
    node.name for node in SCRIPT.body if isinstance(node, ast.FunctionDef) and node.name != "mistakes"
]


def fits(value, hint):
    """`isinstance` for the hints that the package uses."""
    origin, parts = get_origin(hint), get_args(hint)
    if hint is Any:
        return True
    if origin in (Union, UnionType):
        return any(fits(value, part) for part in parts)
    if origin is Literal:
        return value in parts
    if is_typeddict(hint):
        fields = get_type_hints(hint)
        complete = isinstance(value, dict) and hint.__required_keys__ <= value.keys() <= fields.keys()
        return complete and all(fits(item, fields[name]) for name, item in value.items())
    if not isinstance(value, origin or hint):
        return False
    if origin is np.ndarray:
        return get_args(parts[1])[0] in (Any, value.dtype.type)
    if origin is dict:
        return all(fits(key, parts[0]) and fits(item, parts[1]) for key, item in value.items())
    if origin is list or (origin is tuple and parts[-1] is ...):
        return all(fits(item, parts[0]) for item in value)
    if origin is tuple:
        return len(value) == len(parts) and all(map(fits, value, parts))
    return True


def literals(hint):
    if get_origin(hint) is Literal:
        return set(get_args(hint))
    return set().union(*map(literals, get_args(hint)))


def keywords(function):
    return {p.name for p in inspect.signature(function).parameters.values() if p.kind is p.KEYWORD_ONLY}


@pytest.fixture(scope="module")
def token_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokens")
    token_samples.write_folder(
        folder / "source", token_samples.model2vec_files(token_samples.specs()["mistral"])
    )
    ftstore.build(folder / "source", folder / "tokens.fts", codec="float32")
    return folder / "tokens.fts"


@pytest.mark.parametrize("name", SECTIONS)
def test_asserted_types_are_those_of_the_values(
    name, lee_lossless, classifier_lossless, labelled_text, token_model, tmp_path, monkeypatch
):
    script = pytest.importorskip("user_script", exc_type=ImportError)  # it needs every extra

    def assert_type(value, hint):
        assert fits(value, hint)

    monkeypatch.setattr(script, "assert_type", assert_type)
    given = {
        "path": lee_lossless,
        "model": ftstore.open(lee_lossless),
        "classifier": ftstore.open(classifier_lossless),
        "token_model": token_model,
        "corpus": labelled_text,
        "folder": tmp_path,
    }
    function = getattr(script, name)
    function(*(given[each] for each in inspect.signature(function).parameters))


def test_info_has_the_keys_of_its_type(lee_bin, classifier_lossless, token_model, tmp_path):
    rows = np.random.default_rng(0).standard_normal((2000, 16))
    ftstore.build((map(str, range(2000)), rows), tmp_path / "indexed.fts", codec="int8", index=True)
    infos = [
        ftstore.open(path).info()
        for path in (lee_bin, classifier_lossless, token_model, tmp_path / "indexed.fts")
    ]
    for info in infos:
        assert fits(info, Info), info
        assert not fits(info | {"further": 1}, Info)
    for part in ("ngrams", "classifier", "subwords", "search_index"):
        assert any(info.get(part) for info in infos), part


def test_builds_typed_keywords_are_its_options():
    hints = get_type_hints(BuildOptions)
    assert hints.keys() == set(Options._fields)
    for name, flag in FLAGS.items():
        assert literals(hints[name]) == (set() if flag.choices == SWITCH else set(flag.choices)), name
        assert (bool in get_args(hints[name])) == (flag.choices == SWITCH), name


def test_other_typed_keywords_and_choices_are_those_that_the_code_takes():
    assert EvaluationOptions.__annotations__.keys() == keywords(Evaluator)
    trained = TrainedBuildOptions.__annotations__.keys() | keywords(ftstore.train)
    assert set(Options._fields) - trained == {"basis", "corpus", "member", "key", "predict_only"}
    assert literals(sweeping.MethodName) == sweeping.METHODS.keys()


def test_langchains_typed_keywords_are_those_of_embed():
    langchain = pytest.importorskip("ftstore.langchain", exc_type=ImportError)
    taken = keywords(ftstore.Model.embed) - {"out"} | {"languages"}
    assert langchain.EmbedOptions.__annotations__.keys() == taken


@pytest.mark.parametrize("name", ["LanguageFilter", "FastTextClassifierFilter"])
def test_the_filters_declare_datatroves_arguments(name):
    ours = pytest.importorskip("ftstore.datatrove", exc_type=ImportError)
    nodes = ast.walk(ast.parse(inspect.getsource(getattr(ours, name))))
    (for_editors,) = [
        node for node in nodes if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    ]
    declared = [argument.arg for argument in for_editors.body[0].args.args]
    assert declared == list(inspect.signature(getattr(ours.filters, name).__init__).parameters)


def test_dir_is_the_public_api_and_imports_nothing():
    code = "import sys, ftstore; print(*dir(ftstore)); print(*sys.modules)"
    listed, loaded = map(
        str.split, subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    )
    assert set(listed) == {*ftstore.__all__, "fasttext", "gensim", "model2vec", "server", "__version__"}
    assert not {"ftstore.builder", "ftstore.store", "ftstore.gensim", "numpy.typing"} & set(loaded)
    assert listed == dir(ftstore) == [name for name, _ in inspect.getmembers(ftstore)]
