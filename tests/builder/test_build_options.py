"""One list gives `build` its keywords and the command line its flags."""

import argparse
import inspect
import warnings

import numpy as np
import pytest
from fasttext_files import cosines

import ftstore
from ftstore.builder.options import Options
from ftstore.cli.arguments import add_build_options, build_options
from ftstore.quality import fidelity


def test_the_signature_shows_each_option_as_a_keyword(tmp_path):
    source, target, *options = inspect.signature(ftstore.build).parameters.values()
    assert (source.name, target.name, *(p.name for p in options)) == ("source", "target", *Options._fields)
    assert all(p.kind is p.KEYWORD_ONLY and p.default is None for p in options)
    with pytest.raises(TypeError, match=r"build\(\) got an unexpected keyword argument 'sise'"):
        ftstore.build("absent.bin", tmp_path / "m.fts", sise=1)


def test_each_option_has_a_flag():
    add_build_options(parser := argparse.ArgumentParser())
    assert tuple(vars(parser.parse_args([]))) == Options._fields
    given = parser.parse_args(["--min-words", "all", "--no-index", "--code-bytes", "4", "--codec", "pq"])
    assert build_options(given) == {"min_words": "all", "index": False, "code_bytes": 4, "codec": "pq"}


def test_measuring_texts_leaves_the_warning_to_the_user(lee_words_only):
    model, texts = ftstore.open(lee_words_only), ["qqq zzz xxx fire"] * 9
    with warnings.catch_warnings():
        warnings.simplefilter("error", ftstore.CoverageWarning)
        assert fidelity.text_cosines(model, model, texts) == pytest.approx(1)
    with pytest.warns(ftstore.CoverageWarning):
        model.embed(texts)


def test_a_corpus_cut_by_bytes_is_not_in_another_encoding(tmp_path):
    words, line = ["我们", "喜欢", "北京", "天气"], "北京 北京 我们 喜欢 天气"
    source, options = (words, np.eye(4)), {"corpus": tmp_path / "text", "max_words": 1}
    (tmp_path / "text").write_bytes((line.encode()[:-1] + b"\n") * 5)
    ftstore.build(source, tmp_path / "a.fts", **options)
    assert list(ftstore.open(tmp_path / "a.fts")) == ["北京"]
    (tmp_path / "text").write_bytes(line.encode("gbk"))
    with pytest.raises(ftstore.SourceError, match="not UTF-8"):
        ftstore.build(source, tmp_path / "b.fts", **options)


@pytest.mark.parametrize("option", ["corpus", "vocab"])
def test_another_encoding_is_refused_unless_the_model_has_it_too(tmp_path, option):
    words, rows = ["the", "café", "größe"], np.eye(3)
    (tmp_path / "text").write_bytes("\n".join(words).encode("cp1252"))
    with pytest.raises(ftstore.SourceError, match="not UTF-8"):
        ftstore.build((words, rows), tmp_path / "m.fts", **{option: tmp_path / "text"})
    source = [word.encode("cp1252") for word in words], rows
    assert ftstore.build(source, tmp_path / "m.fts", **{option: tmp_path / "text"}).words == 3


@pytest.mark.parametrize("options", [{}, {"codec": "float32"}, {"size": "1GB"}, {"max_words": 500}], ids=str)
@pytest.mark.parametrize("source", ["lee_small", "lee_words_only"])
def test_a_corpus_orders_the_words_of_a_copy_too(tmp_path, request, source, options):
    original = ftstore.open(request.getfixturevalue(source))
    rarest = list(original)[-3:]
    (tmp_path / "corpus").write_text(" ".join([rarest[2]] * 900 + [rarest[0]] * 500 + [rarest[1]] * 200))
    ftstore.build(original, tmp_path / "m.fts", corpus=tmp_path / "corpus", **options)
    words = list(model := ftstore.open(tmp_path / "m.fts"))
    assert words[:3] == [rarest[2], rarest[0], rarest[1]]
    assert cosines(model[words], original[words]).min() > 0.95
    assert model.most_similar(rarest[0], topn=None)[1] == pytest.approx(1, abs=1e-4)
    assert model.count(rarest[2]) == original.count(rarest[2])
