"""Every public name of gensim and fasttext is in its adapter, or is listed as absent and says why."""

import inspect
import re
from pathlib import Path

import fasttext
import pytest
from gensim.models import KeyedVectors

import ftstore

PAGE = Path(__file__).parents[2] / "docs" / "migrating.md"
# These take only the parameters that the page names.
NARROWER = {"save_word2vec_format"}


@pytest.fixture(params=["FastTextKeyedVectors", "KeyedVectors", "fasttext model", "fasttext module"])
def pair(request, lee_lossless, lee_words_only, lee_gensim, lee_bin):
    return {
        "FastTextKeyedVectors": lambda: (ftstore.gensim.load(lee_lossless), lee_gensim),
        "KeyedVectors": lambda: (ftstore.gensim.load(lee_words_only), KeyedVectors(4)),
        "fasttext model": lambda: (ftstore.fasttext.load_model(lee_bin), fasttext.load_model(str(lee_bin))),
        "fasttext module": lambda: (ftstore.fasttext, fasttext),
    }[request.param]()


def public(peer):
    imported = {"absolute_import", "division", "print_function", "unicode_literals"}
    return [name for name in dir(peer) if not name.startswith("_") and name not in imported]


def test_each_name_is_present_or_listed_as_absent(pair):
    ours, theirs = pair
    section = PAGE.read_text("utf-8").partition("## Absent names")[2].partition("\n## ")[0]
    listed = set(re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|.*?\|(.*?)\|", section, re.MULTILINE))))
    assert len(public(theirs)) > 10
    for name in [*public(theirs), *["lifecycle_events"] * isinstance(theirs, KeyedVectors)]:
        if name in listed:
            with pytest.raises(AttributeError, match=f"ftstore has no `{name}`: .{{10}}"):
                getattr(ours, name)
        else:
            getattr(ours, name)


def test_each_call_takes_the_peers_keywords(pair):
    ours, theirs = pair
    for name in set(public(theirs)) - NARROWER:
        if inspect.isroutine(getattr(theirs, name, None)) and hasattr(ours, name):
            wanted = inspect.signature(getattr(theirs, name)).parameters.values()
            named = {each.name for each in wanted if each.kind == each.POSITIONAL_OR_KEYWORD}
            assert named <= set(inspect.signature(getattr(ours, name)).parameters), name
