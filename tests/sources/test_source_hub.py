"""Addresses on the Hugging Face Hub, against a stand-in for its client's requests."""

from fnmatch import fnmatch
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import token_samples
from source_samples import as_dict, opened, refusal, spacy_members, word2vec_text

import ftstore
from ftstore.model2vec import StaticModel

STATIC = token_samples.model2vec_files(token_samples.specs()["bert"], {"normalize": True, "apply_pca": 7})
TRANSFORMER = {"config.json": {"model_type": "bert", "num_hidden_layers": 6}, "model.safetensors": b"huge"}


def vectors(word):
    return word2vec_text([word], np.ones((1, 2), np.float32))


class Hub:
    def __init__(self, root):
        self.root, self.repositories, self.fetched, self.requests = root, {}, [], 0

    def publish(self, files, kind="model", revision=None):
        self.repositories[kind, revision] = files

    def repo_info(self, repo_id, repo_type, revision):
        self.requests += 1
        if repo_id != "o/n":
            raise OSError("404")
        names = self.repositories[repo_type, revision]
        return SimpleNamespace(sha=revision, siblings=[SimpleNamespace(rfilename=name) for name in names])

    def hf_hub_download(self, repo_id, filename, repo_type, revision):
        self.fetched.append(filename)
        folder = self.folder(repo_type, revision)
        if not (folder / filename).exists():
            token_samples.write_folder(folder, {filename: self.repositories[repo_type, revision][filename]})
        return str(folder / filename)

    def snapshot_download(self, repo_id, repo_type, revision, token, allow_patterns):
        for file in self.repo_info(repo_id, repo_type, revision).siblings:
            if any(fnmatch(file.rfilename, pattern) for pattern in allow_patterns):
                self.hf_hub_download(repo_id, file.rfilename, repo_type, revision)
        return str(self.folder(repo_type, revision))

    def try_to_load_from_cache(self, repo_id, filename, repo_type, revision):
        path = self.folder(repo_type, revision) / filename
        return str(path) if path.exists() else None

    def folder(self, kind, revision):
        return self.root / kind / str(revision)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = Hub(tmp_path / "hub")
    for name in "repo_info", "hf_hub_download", "snapshot_download", "try_to_load_from_cache":
        monkeypatch.setattr(huggingface_hub, name, getattr(hub, name))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return hub


@pytest.mark.parametrize(
    ("address", "word"),
    [
        ("hf://o/n", "main"),
        ("HF://o/n/", "main"),
        ("hf://models/o/n", "main"),
        ("hf://datasets/o/n/de/b.vec", "data"),
        ("hf://datasets/o/n/de/", "data"),
        ("hf://o/n@refs/pr/1", "request"),
        ("hf://o/n@refs%2Fpr%2F1/a.vec", "request"),
    ],
)
def test_every_form_of_address(hub, address, word):
    hub.publish({"a.vec": vectors("main"), "README.md": b"#"})
    hub.publish({"a.vec": vectors("request")}, revision="refs/pr/1")
    hub.publish({"a.vec": vectors("other"), "de/b.vec": vectors("data")}, "dataset")
    assert list(as_dict(address)) == [word]


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("hf://o/n", "several models; add a file's name to the address: 'a.vec', 'b.vec'"),
        ("hf://o/n/c", "no such model"),
        ("hf://o/none", "cannot fetch"),
        ("hf://o/", "an address"),
        ("hf://buckets/o/n/a.vec", "bucket"),
    ],
)
def test_bad_addresses(hub, address, cause):
    hub.publish({"a.vec": b"", "lemmas/lookups.bin": b"", "b.vec": b""})
    message = refusal(address)
    assert message.startswith(address) and cause in message and "lookups" not in message


def test_of_several_versions_the_unnumbered_one_is_read(hub):
    hub.publish({"model.bin": vectors("new")} | {f"model_v{n}.bin": vectors(f"v{n}") for n in (1, 2, 3)})
    assert list(as_dict("hf://o/n")) == ["new"] and hub.fetched == ["model.bin"]
    assert list(as_dict("hf://o/n/model_v2.bin")) == ["v2"]


def test_a_spacy_pipeline(hub):
    vocab = {f"vocab/{name}": content for name, content in spacy_members().items()}
    hub.publish(vocab | {"vocab/lookups.bin": b"", "tagger/model": b"", "n-any-py3-none-any.whl": b""})
    assert as_dict("hf://o/n") == as_dict(hub.folder("model", None))
    assert set(hub.fetched) <= set(vocab)


def test_a_static_model_is_preferred_to_its_copies(hub):
    hub.publish(STATIC | {"other.bin": b""})
    assert opened("hf://o/n")[0].format == "model2vec"


def test_a_transformer_is_refused_before_its_weights_are_fetched(hub):
    hub.publish(TRANSFORMER)
    for address in "hf://o/n", "hf://o/n/model.safetensors":
        assert "distill(model_name='o/n').save_pretrained(" in refusal(address)
    with pytest.raises(ftstore.SourceError, match=r"^o/n: it is a transformer"):
        StaticModel.from_pretrained("o/n")
    assert set(hub.fetched) == {"config.json"}


@pytest.mark.parametrize(
    ("name", "subfolder", "revision"),
    [("o/n", "small", None), ("hf://o/n@main", "small", "main"), ("hf://models/o/n/small", None, None)],
)
def test_from_pretrained_makes_no_request_for_a_cached_model(hub, name, subfolder, revision):
    hub.publish({f"small/{file}": content for file, content in STATIC.items()}, revision=revision)
    first = StaticModel.from_pretrained(name, subfolder=subfolder, force_download=False)
    assert first.config["apply_pca"] == 7 and first.normalize
    hub.requests = 0
    again = StaticModel.from_pretrained(name, subfolder=subfolder, force_download=False)
    assert again.model.path == first.model.path and not hub.requests
    StaticModel.from_pretrained(name, subfolder=subfolder)
    assert hub.requests
