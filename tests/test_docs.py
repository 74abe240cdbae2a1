"""Runs the Python examples of the README and the docs, and follows their links."""

import gzip
import re
import shutil
import textwrap
from pathlib import Path

import pytest
import token_samples
from gensim.models.fasttext import FastText, save_facebook_model

import ftstore

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}
RUN_ELSEWHERE = {
    "across-languages.md": "tests/store/test_store_embed.py runs it on models of three languages",
    "batch-jobs.md": "tests/store/test_store_batch_jobs.py runs its recipes on the real engines",
    "search-service.md": "tests/store/test_search_service.py runs it, with its commands and its server",
    "server.md": "its example needs a running server, which the server's tests give to the same client",
}
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
STORIES = [
    "the king and the queen said that a man and a woman need water in a small house",
    "Ein ein kleines Haus am See mit Boot und Schiff und Datenbank , !",
]


def examples(page):
    """The page's Python blocks, each padded so that a traceback gives its line in the page."""
    text = PAGES[page].read_text("utf-8")
    blocks = [match for match in FENCE.finditer(text) if match[1] == "python"]
    return ["\n" * text.count("\n", 0, match.start(2)) + textwrap.dedent(match[2]) for match in blocks]


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory, lee_sentences, classifier_bin, classifier_lossless):
    """A folder of small files under the names that the examples use, and the objects that they assume."""
    folder = tmp_path_factory.mktemp("stand-ins")
    sentences = lee_sentences[:40] + [story.split() for story in STORIES] * 20
    model = FastText(sentences, vector_size=24, min_count=3, bucket=1000, epochs=3, workers=1)
    save_facebook_model(model, str(folder / "cc.en.300.bin"))
    for language in ("de", "fr", "it"):
        (folder / f"cc.{language}.300.bin.gz").write_bytes(
            gzip.compress((folder / "cc.en.300.bin").read_bytes(), 1)
        )
    for name, codec in [("de.fts", "float32"), ("en.fts", "float32"), ("de-2.fts", "float16")]:
        ftstore.build(folder / "cc.en.300.bin", folder / name, codec=codec)
    shutil.copy(classifier_bin, folder / "lid.176.ftz")
    shutil.copy(classifier_lossless, folder / "lid.fts")
    static = token_samples.model2vec_files(token_samples.specs()["mistral"])
    token_samples.write_folder(folder / "my-model2vec-folder", static)
    (folder / "corpus.txt").write_text("\n".join(map(" ".join, sentences)), "utf-8")
    (folder / "words.txt").write_text("\n".join(" ".join(STORIES).split()), "utf-8")
    return folder, {"gensim_model": model, "words": model.wv.index_to_key, "vectors": model.wv.vectors}


@pytest.mark.parametrize("page", [page for page in PAGES if page not in RUN_ELSEWHERE and examples(page)])
def test_examples_run(page, stand_ins, tmp_path, monkeypatch):
    folder, objects = stand_ins
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "page"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    names = {"__name__": "example", "ftstore": ftstore, **objects}
    for example in examples(page):
        if "sklearn" in example:
            pytest.importorskip("sklearn")
        if ".plot(" in example:
            pytest.importorskip("matplotlib")
        exec(compile(example, str(PAGES[page]), "exec"), names)


def test_pages_run_elsewhere_have_examples():
    assert all(map(examples, RUN_ELSEWHERE))


def prose(path):
    return FENCE.sub("", path.read_text("utf-8"))


def anchors(path):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ +(.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_resolve(page):
    path, broken = PAGES[page], []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(path))):
        file, _, anchor = link.partition("#")
        target = path.parent / file if file else path
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_the_reference_names_everything_public():
    public = [*ftstore.__all__]
    for owner in (ftstore.Model, ftstore.gensim.KeyedVectors, ftstore.fasttext.FastText):
        public += [name for name in dir(owner) if not name.startswith("_") and name != "over"]
    reference = prose(PAGES["api.md"]) + prose(PAGES["migrating.md"])
    quoted = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", reference))))
    assert not set(public) - quoted
