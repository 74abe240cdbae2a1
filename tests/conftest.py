"""Small models, trained once per run, that most tests share. Tests must not change them.

The oracles are imported late, since the tests in core.txt run without them.
"""

import os
import signal

import pytest
from fasttext_files import train_classifier
from hypothesis import HealthCheck, settings

import ftstore

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# A shell starts background jobs with Ctrl-C ignored, which the tests and their children would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def lee_sentences():
    """gensim's 300 news stories, as lists of lower-case tokens."""
    from gensim.test.utils import datapath
    from gensim.utils import simple_preprocess

    with open(datapath("lee_background.cor"), encoding="utf-8") as corpus:
        return [simple_preprocess(line) for line in corpus]


@pytest.fixture(scope="session")
def lee_bin(tmp_path_factory, lee_sentences):
    """A fastText .bin: about 4,000 words, 20,000 buckets, dimension 48.

    It is trained hard: after a few gentle epochs its vectors are nearly equal, and any model passes.
    """
    from gensim.models.fasttext import FastText, save_facebook_model

    model = FastText(
        lee_sentences,
        vector_size=48,
        sg=1,
        min_count=2,
        min_n=3,
        max_n=5,
        bucket=20_000,
        epochs=10,
        alpha=0.1,
        workers=1,
        seed=1,
    )
    path = tmp_path_factory.mktemp("lee") / "lee.bin"
    save_facebook_model(model, str(path))
    return path


@pytest.fixture(scope="session")
def lee_gensim(lee_bin):
    from gensim.models.fasttext import load_facebook_vectors

    return load_facebook_vectors(str(lee_bin))


@pytest.fixture(scope="session")
def lee_lossless(lee_bin):
    """The path of lee_bin built as float32."""
    ftstore.build(lee_bin, lee_bin.with_name("lossless.fts"), codec="float32")
    return lee_bin.with_name("lossless.fts")


@pytest.fixture(scope="session")
def lee_small(lee_bin):
    """The path of lee_bin built with the default options."""
    ftstore.build(lee_bin, lee_bin.with_name("small.fts"))
    return lee_bin.with_name("small.fts")


@pytest.fixture(scope="session")
def lee_words_only(lee_gensim, lee_bin):
    """The path of a float32 model with lee_bin's words and no n-grams."""
    ftstore.build(
        (lee_gensim.index_to_key, lee_gensim.vectors), lee_bin.with_name("words.fts"), codec="float32"
    )
    return lee_bin.with_name("words.fts")


@pytest.fixture(scope="session")
def labelled_text(tmp_path_factory, lee_sentences):
    """Lines of `__label__t<n> text`: pieces of the stories, which are dealt into six groups."""
    lines = [
        f"__label__t{number * number % 11} {' '.join(story[start : start + 15])}"
        for start in range(0, 300, 15)
        for number, story in enumerate(lee_sentences)
        if story[start:]
    ]
    path = tmp_path_factory.mktemp("labelled") / "labelled.txt"
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


@pytest.fixture(scope="session")
def classifier_bin(labelled_text):
    """A supervised softmax .bin with word bigrams, trained on labelled_text."""
    path = labelled_text.with_name("classifier.bin")
    train_classifier(labelled_text, path, dim=16, wordNgrams=2, bucket=20_000, epoch=15, lr=0.5)
    return path


@pytest.fixture(scope="session")
def classifier_lossless(classifier_bin):
    ftstore.build(classifier_bin, classifier_bin.with_suffix(".fts"), codec="float32")
    return classifier_bin.with_suffix(".fts")


def pytest_sessionfinish(session):
    """CI installs everything, so a skipped test there means that something was left out."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("FTSTORE_NO_SKIPS") and reporter.stats.get("skipped"):
        reporter.write_line("\nFTSTORE_NO_SKIPS is set, and tests were skipped", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
