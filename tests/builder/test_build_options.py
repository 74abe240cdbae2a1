"""One list gives `build` its keywords and the command line its flags."""

import argparse
import inspect
import warnings

import pytest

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
