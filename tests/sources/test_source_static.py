"""Token models from each layout: their vectors by the source's own rule, and what serves them."""

import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
import source_samples
import token_samples as samples
from numpy.testing import assert_allclose

import ftstore
from ftstore.model import inner
from ftstore.model2vec import StaticModel

SPEC = samples.specs()["bert"]
ORACLE, TABLE = samples.oracle(SPEC), samples.table_for(SPEC)
TOKENS = sorted(ORACLE.get_vocab(), key=ORACLE.get_vocab().get)
MEDIAN = int(np.median([len(token) for token in ORACLE.get_vocab()]))
TEXTS = ["The King and the houses", "! house ! ! of the sea", "", "!", "a," * 40, "the  house   " * 400]
pytestmark = pytest.mark.filterwarnings("ignore::ftstore.CoverageWarning")


def ids_of(text, limit=None, model2vec=False):
    text = text[: limit * MEDIAN] if model2vec and limit is not None else text
    return [i for i in ORACLE.encode(text, add_special_tokens=False).ids[:limit] if i or not model2vec]


def means(table=TABLE, normalize=False, texts=TEXTS, **rule):
    sums = np.array(
        [table[ids].astype(float).sum(0) / max(len(ids), 1) for ids in (ids_of(t, **rule) for t in texts)]
    )
    return sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-30) if normalize else sums


def built(folder, files, source=".", **options):
    ftstore.build(
        samples.write_folder(folder, files) / source, folder / "m.fts", **options or {"codec": "float32"}
    )
    return ftstore.open(folder / "m.fts")


def close(got, wanted):
    assert_allclose(got, wanted, rtol=1e-4, atol=2e-5 * np.abs(wanted).max())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    files = samples.model2vec_files(SPEC, {"normalize": True, "max_length": 12})
    return samples.write_folder(tmp_path_factory.mktemp("static"), files)


@pytest.fixture(scope="module")
def model(folder, tmp_path_factory):
    return ftstore.open(
        ftstore.build(folder, tmp_path_factory.mktemp("built") / "m.fts", codec="float32").target
    )


def test_model2vecs_rule(model):
    close(model.embed(TEXTS), means(normalize=True, limit=12, model2vec=True))
    assert model.tokenize(TEXTS) == [[TOKENS[i] for i in ids_of(t, 12, True)] for t in TEXTS]
    assert np.array_equal(model.embed(model.tokenize(TEXTS)), model.embed(TEXTS))
    assert not model.embed([None])[0].any()
    assert model.coverage("house ! house house") == (0.75, 0, 0.25, 4)
    assert model.info()["tokenizer"] == "wordpiece"


@pytest.mark.parametrize(("config", "limit"), [({}, 512), ({"max_length": None}, None)])
@pytest.mark.parametrize("dtype", ["f2", "f8", "i1"])
def test_model2vecs_types_weights_and_mapping(dtype, config, limit, tmp_path):
    rng = np.random.default_rng(0)
    rows = (TABLE[:40] * 10).astype(dtype)
    mapping, weights = rng.integers(40, size=len(TABLE)), rng.random(len(TABLE))
    files = samples.model2vec_files(SPEC, config, embeddings=rows, mapping=mapping, weights=weights)
    model = built(tmp_path, files, size="1MB")
    close(model.embed(TEXTS), means(rows[mapping] * weights[:, None], limit=limit, model2vec=True))
    assert sum(tier["rows"] for tier in model.info()["word_tiers"]) == 40


def test_sentence_transformers_rule(tmp_path):
    bits = (TABLE.view("<u4") >> 16).astype("<u2")
    header = json.dumps(
        {"embedding.weight": {"dtype": "BF16", "shape": bits.shape, "data_offsets": [0, bits.nbytes]}}
    )
    files = {
        "0_StaticEmbedding/model.safetensors": len(header).to_bytes(8, "little")
        + header.encode()
        + bits.tobytes(),
        "0_StaticEmbedding/tokenizer.json": SPEC | {"truncation": {"max_length": 9, "stride": 0}},
        "modules.json": [
            {"type": f"sentence_transformers.models.{m}"} for m in ("StaticEmbedding", "Normalize")
        ],
    }
    close(built(tmp_path, files).embed(TEXTS), means((bits.astype("<u4") << 16).view("<f4"), True, limit=9))
    files["modules.json"].append({"type": "sentence_transformers.models.Dense"})
    with pytest.raises(ftstore.SourceError, match="module 'Dense'"):
        built(tmp_path, files)


def transformers_files():
    return {
        "model.safetensors": safetensors.numpy.save({"embedding.weight": TABLE}),
        "tokenizer.json": SPEC,
        "modules.json": [{"type": "StaticEmbedding"}, {"type": "Normalize"}],
        "config_sentence_transformers.json": {},
    }


def test_a_folders_name_does_not_hide_its_modules(tmp_path):
    close(built(tmp_path / "my-StaticEmbedding", transformers_files()).embed(TEXTS), means(normalize=True))


def test_the_adapter_embeds_a_sentence_transformers_folder_as_model2vec_does(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    model = StaticModel.from_pretrained(samples.write_folder(tmp_path / "model", transformers_files()))
    close(model.encode(TEXTS), means(limit=512, model2vec=True))
    with pytest.raises(ftstore.SourceError, match="no such file or folder"):
        StaticModel.from_pretrained("absent.fts")


@pytest.mark.parametrize("dim", [5, 10_000, None])
@pytest.mark.parametrize("normalize", [False, True])
def test_truncate_dim_is_obeyed(tmp_path, dim, normalize):
    files = transformers_files() | {"config_sentence_transformers.json": {"truncate_dim": dim}}
    del files["modules.json"][1 + normalize :]
    close(built(tmp_path, files).embed(TEXTS), means(TABLE[:, :dim], normalize))


def test_the_adapter_keeps_the_config_and_like_model2vec_ignores_its_prompt(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    config = {"prompts": {"query": "the "}, "default_prompt_name": "query", "truncate_dim": 5}
    files = transformers_files() | {"config_sentence_transformers.json": config}
    model = StaticModel.from_pretrained(samples.write_folder(tmp_path / "model", files))
    close(model.encode(TEXTS), means(limit=512, model2vec=True))
    model.normalize, model.config["mine"] = True, 1
    in_force = {"hidden_dim": TABLE.shape[1], "normalize": True, "max_length": 512, "mine": 1}
    assert model.config == config | in_force
    with pytest.raises(ftstore.SourceError, match="default prompt"):
        built(tmp_path / "model", files)


@pytest.mark.parametrize("weights", ["model.safetensors", "pytorch_model.bin"])
def test_a_transformer_is_refused_with_the_lines_that_distil_it(tmp_path, monkeypatch, weights):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    files = {
        weights: safetensors.numpy.save({"layer.0": TABLE}),
        "config.json": {"model_type": "gpt2", "n_layer": 2},
        "config_sentence_transformers.json": {},
        "tokenizer.json": SPEC,
    }
    folder = samples.write_folder(tmp_path / "model", files)
    assert f"distill(model_name={str(folder)!r})" in source_samples.refusal(folder)
    with pytest.raises(ftstore.SourceError, match="it is a transformer"):
        StaticModel.from_pretrained(folder)


@pytest.mark.parametrize("source", [".", "all.zip"])
def test_a_classifiers_head_is_passed_over(tmp_path, source):
    files = samples.model2vec_files(SPEC) | {"head.safetensors": safetensors.numpy.save({"weight": TABLE})}
    model = built(tmp_path, files | {"all.zip": source_samples.zip_of(files)}, source)
    close(model.embed(TEXTS), means(limit=512, model2vec=True))


def test_langchain_takes_a_token_model_and_the_word_adapters_do_not(model):
    pytest.importorskip("langchain_core")
    close(ftstore.langchain.Embeddings(model).embed_documents(TEXTS), model.embed(TEXTS))
    for load in ftstore.gensim.load, ftstore.fasttext.load_model:
        with pytest.raises(ftstore.OptionError, match=r"m\.fts: this is a token model"):
            load(model.path)


@pytest.mark.parametrize("source", [".", "weights/l2_16.safetensors", "all.zip"])
def test_wordllamas_rule(source, tmp_path):
    files = {
        "weights/l2_16.safetensors": safetensors.numpy.save({"embedding.weight": TABLE}),
        "tokenizers/l2_tokenizer_config.json": json.dumps(SPEC | {"truncation": {"max_length": 3}}).encode(),
    }
    close(built(tmp_path, files | {"all.zip": source_samples.zip_of(files)}, source).embed(TEXTS), means())


def test_a_word_is_its_embedding_and_a_search_finds_tokens(model):
    words = ["House", "unhoused", "##e", "!"]
    assert np.array_equal(model[words], model.embed(words))
    assert np.array_equal(model["##e"], model.embed("##e"))
    units, own = TABLE / np.linalg.norm(TABLE, axis=1, keepdims=True), ORACLE.token_to_id("house")
    nearest = [TOKENS[i] for i in np.argsort(-units @ units[own])[1:6]]
    assert [token for token, _ in model.most_similar("HOUSE", topn=5)] == nearest
    piece = ORACLE.token_to_id("##e")
    close(model.most_similar(piece, topn=None), units @ units[piece])
    assert np.array_equal(pickle.loads(pickle.dumps(model)).embed(TEXTS), model.embed(TEXTS))
    with pytest.raises(ftstore.OptionError, match="its own tokenizer"):
        model.embed("house", tokenizer="whitespace")


@pytest.mark.parametrize(
    ("options", "least"),
    [({}, 0.999), ({"codec": "pq"}, 0.9), ({"dim": 60}, 0.8), ({"share": 0.15, "corpus": "text"}, 0.95)],
)
def test_a_smaller_file_keeps_every_token(options, least, model, tmp_path):
    table = samples.table_for(SPEC, 64).astype("f2")
    files = samples.model2vec_files(SPEC, embeddings=table) | {"text": samples.CORPUS.encode()}
    exact = built(tmp_path, files)
    full, options = exact.info()["size"], dict(options)
    if "share" in options:
        options = {"size": int(full - (1 - options["share"]) * 4 * table.size), "corpus": tmp_path / "text"}
    # A .fts file is a source too, with its tokenizer.
    report = ftstore.build(exact if options else tmp_path, tmp_path / "small.fts", **options)
    small, texts = ftstore.open(report.target), samples.CORPUS.split(",")
    assert report.size <= options.get("size", full - 2 * table.size if "dim" not in options else full)
    assert list(small) == list(exact) and small.tokenize(texts) == exact.tokenize(texts)
    assert report.cosines["text"] >= least
    if "dim" not in options:
        assert (small.embed(texts, normalize=True) * exact.embed(texts, normalize=True)).sum(
            1
        ).mean() >= least


@pytest.mark.parametrize("options", [{"max_words": 10}, {"tokenizer": "words"}, {"size": "20KB"}])
def test_options_that_would_change_the_tokens_are_refused(options, model, tmp_path):
    with pytest.raises(ftstore.OptionError, match=r"token model|smallest size"):
        ftstore.build(model, tmp_path / "m.fts", **options)


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        ({"tokenizer.json": b"{"}, "tokenizer.json: it is not JSON"),
        ({"tokenizer.json": {"model": 3}}, "tokenizer.json: the tokenizers library cannot use it"),
        ({"config.json": {"max_length": "9"}}, "max_length in config.json"),
        ({"embeddings": TABLE[1:]}, "words but .* vectors"),
        ({"embeddings": TABLE, "mapping": np.arange(len(TABLE)) + 1}, "the mapping"),
        ({"embeddings": TABLE, "weights": -np.ones(len(TABLE))}, "the weights"),
        ({"embeddings": TABLE * np.nan}, "NaN"),
        ({"layer.0": TABLE}, "not a static model"),
    ],
)
def test_a_faulty_folder_is_refused(changed, cause, tmp_path):
    is_file = next(iter(changed)).endswith(".json")
    files = samples.model2vec_files(SPEC) | changed if is_file else samples.model2vec_files(SPEC, **changed)
    with pytest.raises(ftstore.SourceError, match=cause):
        built(tmp_path, files)


def test_a_reader_needs_no_tokenizer_library(model, folder):
    code = "import sys, ftstore.model2vec as m; m.StaticModel.from_pretrained(sys.argv[1]).encode('a house')"
    code += "; assert not {'tokenizers', 'huggingface_hub'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code, model.path], check=True)
    with pytest.raises(ftstore.FormatError, match="has to be compiled"):
        ftstore.open(folder)


def test_the_store(model, tmp_path):
    with ftstore.Store(tmp_path / "store") as store:
        store.add("static", model.path)
        with pytest.raises(ftstore.OptionError, match="token model"):
            store.set_words("static", {"zebra": TABLE[0]})
        assert np.array_equal(store["static"].embed(TEXTS), model.embed(TEXTS))


def test_static_model(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    folder = shutil.copytree(folder, tmp_path / "static")
    static = StaticModel.from_pretrained(folder)
    rule = {"limit": 12, "model2vec": True}
    close(static.encode(TEXTS, batch_size=2, show_progress_bar=False), means(normalize=True, **rule))
    close(static.encode(TEXTS, max_length=None, normalize=False), means(model2vec=True))
    close(static.encode(TEXTS[0], max_length=3), means(normalize=True, limit=3, model2vec=True)[0])
    assert static.tokenize(TEXTS) == [ids_of(text, **rule) for text in TEXTS]
    assert np.array_equal(static.encode_as_sequence(TEXTS)[4], TABLE[ids_of(TEXTS[4])])
    assert static.encode_as_sequence("").shape == static.encode([]).shape == (0, static.dim)
    assert np.array_equal(static.embedding, TABLE) and static.tokens[static.unk_token_id] == "<unk>"

    short = StaticModel.from_pretrained(folder, dimensionality=5)
    close(short.encode(TEXTS), means(TABLE[:, :5], normalize=True, **rule))
    assert short.model.path == static.model.path
    (folder / "config.json").write_text("{}")
    assert not StaticModel.from_pretrained(folder).normalize


def test_a_default_build_bounds_its_rows_for_searches(tmp_path):
    vocab = samples.numbered(["<unk>", *(f"t{number}" for number in range(2500))])
    spec = samples.spec_of(samples.word_piece() | {"vocab": vocab})
    table = np.random.default_rng(0).standard_normal((len(vocab), 16), np.float32)
    model = built(tmp_path, samples.model2vec_files(spec, embeddings=table), threads=1)
    assert all(tier.bounds is not None for tier in inner(model).contents.words.tiers)
    cosines = model.most_similar(table[7], topn=None)
    close([score for _, score in model.most_similar(table[7])], np.sort(cosines)[:-11:-1])
