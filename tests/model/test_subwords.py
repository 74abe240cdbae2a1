"""The kernels give the `tokenizers` library's ids, and the builder refuses what they could not."""

import json
import random
from functools import cache
from unittest import mock

import numpy as np
import pytest
import token_samples as samples
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st
from token_samples import part, spec_of

from ftstore import Model, SourceError
from ftstore.evaluation import tasks
from ftstore.format import assemble
from ftstore.format.contents import Contents, Part, Table, Tier
from ftstore.model import inner
from ftstore.sources.subwords import compacting, compiling, library, probe

SPECS = samples.specs() | samples.byte_specs()
# What a uniform draw of characters would hardly ever put side by side.
FRAGMENTS = [
    *samples.CORPUS.split(),
    *" " * 20,
    *"\t\r\n\0\x01\xa0\u2003\u200d\u3000▁ª½™©ﬁＡ𝐀İΣ각가\u1100\u1161\u11a8क\u094d\u0958\u0600eu`_",
    *"\u0301\u0306\u0308\u0323\u0340\u034f\u0903\u302e\U0001d165\U0001d16d\U0010ffff",
    *("<unk>", "<s>", "<mask>", "<0x41>", "##", "the king", " and", "am see", "the sea", "a a", "\r\n"),
]
TEXTS = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=16).map("".join)


def model_of(tokens, tokenizer):
    table = assemble.dense_table(np.ones((len(tokens), 1), np.float32))
    return Model.over(Contents(1, assemble.vocabulary(assemble.pack(tokens))[0], table, subwords=tokenizer))


@cache
def compiled(name):
    spec = SPECS[name]
    return model_of(*compiling.compile_tokenizer(spec, library.Original(spec))), samples.oracle(spec)


def expected(oracle, text):
    tokens = {number: token for token, number in oracle.get_vocab().items()}
    return [tokens[number] for number in oracle.encode(text, add_special_tokens=False).ids]


@pytest.mark.parametrize("name", SPECS)
@settings(max_examples=150)
@given(text=TEXTS)
def test_any_text_gets_the_librarys_tokens(name, text):
    model, oracle = compiled(name)
    assert model.tokenize(text) == expected(oracle, text)


@pytest.mark.parametrize("name", ["minilm", "minilm, distilled", "minilm, accents"])
@settings(max_examples=150)
@given(
    texts=st.lists(TEXTS | st.sampled_from(["<S>", "Naïve İ 각 " * 90]), max_size=40),
    most=st.integers(1, 300),
)
def test_texts_in_a_batch_get_the_tokens_that_each_has_alone(name, texts, most):
    model, oracle = compiled(name)
    wanted = [expected(oracle, text) for text in texts]
    assert model.tokenize(texts) == wanted
    limited = model_of(list(model), inner(model).core.contents.subwords._replace(max_tokens=most))
    assert limited.tokenize(texts) == [tokens[:most] for tokens in wanted]


@settings(max_examples=150)
@given(
    texts=st.lists(st.binary(max_size=6).map(lambda data: b"the " + data) | TEXTS.map(str.encode), max_size=8)
)
def test_stray_bytes_in_a_batch_count_as_they_do_alone(texts):
    model, _ = compiled("minilm")
    assert model.tokenize(texts) == [model.tokenize(text) for text in texts]


@pytest.mark.parametrize("name", ["minilm", "minilm, distilled"])
def test_characters_that_share_a_place_in_the_memo(name):
    model, oracle = compiled(name)
    points = [*range(0x2FFF), *range(0x4E00, 0x6000), *range(0xAC00, 0xB000), *range(0x1D100, 0x1D800)]
    texts = [f"a{chr(point)}e" for point in points]
    assert model.tokenize(texts * 2) == [expected(oracle, text) for text in texts] * 2


@cache
def compacted(name):
    """As a large tokenizer is stored. Most of its scores are float32, as SentencePiece's are."""
    spec = json.loads(json.dumps(SPECS[name]))
    if spec["model"]["type"] == "Unigram":
        for number, piece in enumerate(spec["model"]["vocab"]):
            piece[1] = float(np.float32(piece[1])) if number % 5 else piece[1]
    with mock.patch.object(compacting, "LARGE", 0):
        tokens, tokenizer = compiling.compile_tokenizer(spec, library.Original(spec))
    assert tokenizer.trie is None and (tokenizer.score_codes is not None) == (tokenizer.kind == "unigram")
    wide = compiling.compile_tokenizer(spec, library.Original(spec))
    return model_of(tokens, tokenizer), model_of(*wide), samples.oracle(spec)


@pytest.mark.parametrize("name", ["bert", "minilm", "greedy", "xlm-r", "potion", "unigram, bytes"])
@settings(max_examples=100)
@given(text=TEXTS, stray=st.sampled_from([b"\xff", b"\0", b"\x80"]))
def test_compact_tables_give_the_same_tokens(name, text, stray):
    model, wide, oracle = compacted(name)
    assert model.tokenize(text) == expected(oracle, text)
    assert model.tokenize([text, text]) == [expected(oracle, text)] * 2
    broken = stray.join(word.encode() for word in text.split(" "))
    assert tokens_of(model, broken) == tokens_of(wide, broken)


@pytest.mark.parametrize("change", [-2, -1, 0, 1, 2])
def test_the_last_bits_of_a_compact_score_decide_a_tie(change):
    """Of "ab" and "a b", the first wins unless its score is lower."""
    score = (np.float64(-3).view(np.int64) + change).view(np.float64)
    spec = spec_of(
        {"type": "Unigram", "vocab": [[piece, -1.5] for piece in ("?", "a", "b", "ab")], "unk_id": 0}
    )
    tokens, tokenizer = compiling.compile_tokenizer(spec, library.Original(spec))
    fields = compacting.compact_scores(np.array([-1.5, -1.5, -1.5, score, -13]))
    assert "score_codes" in fields
    found = model_of(tokens, tokenizer._replace(**fields)).tokenize("ab")
    assert found == (["a", "b"] if score < -3 else ["ab"])


@pytest.mark.parametrize("name", SPECS)
def test_the_probe_accepts_each_kind(name):
    tokens, _ = probe.checked_tokenizer(SPECS[name])
    assert tokens == list(compiled(name)[0])


@pytest.mark.parametrize("name", ["xlm-r", "potion", "mistral", "modernbert, distilled", "llama 3"])
def test_a_file_as_the_installed_library_saves_it(name):
    spec = json.loads(tokenizers.Tokenizer.from_str(json.dumps(SPECS[name])).to_str())
    assert model_of(*probe.checked_tokenizer(spec)).tokenize(samples.CORPUS) == compiled(name)[0].tokenize(
        samples.CORPUS
    )


@pytest.mark.parametrize("name", SPECS)
def test_long_runs(name):
    """A quadratic step would not finish these."""
    model, oracle = compiled(name)
    for unit in ("a", " ", "日本語", "\u0301\u0323", "<s> ", "thehouse"):
        text = "e" + unit * (400_000 // len(unit.encode()))
        assert len(model.embed(text)) == 1
        assert model.tokenize(text[:3000]) == expected(oracle, text[:3000])


@pytest.mark.parametrize("name", SPECS)
def test_many_words_that_are_new_and_then_remembered(name):
    """Some differ only in their last byte, on either side of the size that can be remembered."""
    model, oracle = compiled(name)
    rng = random.Random(0)
    alike = [("house" * 6)[:size] + last for size in range(28) for last in ("a", "e", "\0", "д")]
    for _ in range(10):
        text = "".join(rng.choices([*FRAGMENTS, *(f" {word} " for word in alike)], k=1000))
        assert model.tokenize([text, text]) == [expected(oracle, text)] * 2


@pytest.mark.parametrize("name", samples.byte_specs())
def test_a_pattern_ends_each_word_where_the_library_does(name):
    model, oracle = compiled(name)
    rng = random.Random(0)
    parts = [*samples.SORTS, *"  ''tTmdvE0\x01\x85\u2028👍", "123", "'ll", "'Re", " unmerged"]
    texts = ["".join(rng.choices(parts, k=rng.randint(1, 10))) for _ in range(3000)]
    tokens = list(model)
    wanted = [[tokens[i] for i in oracle.encode(text, add_special_tokens=False).ids] for text in texts]
    assert model.tokenize(texts) == wanted


@pytest.mark.parametrize(
    ("cutters", "words"),
    [
        (samples.split_bytes(samples.QWEN_2, prefix=True), ["the", ",", " sea", "1", "2", ".a", "\n"]),
        (
            [part("Digits", individual_digits=True), samples.byte_level(prefix=True)],
            ["the", " sea", "1", "a", "2", "3"],
        ),
    ],
)
def test_the_distillers_prefix_goes_before_each_word_that_was_cut(cutters, words):
    """Version 1 of the library cannot load these, so it gets the words one at a time."""
    model = model_of(*probe.checked_tokenizer(spec_of(samples.byte_bpe(), [], cutters)))
    oracle = compiled("bytes, uncut")[1]
    assert model.tokenize("".join(words * 50)) == [t for word in words * 50 for t in expected(oracle, word)]


def test_a_byte_without_a_token_is_unknown_or_left_out():
    for options in ({}, {"unk_token": "<unk>"}, {"unk_token": "<unk>", "fuse_unk": True}):
        spec = spec_of(samples.byte_bpe(lacking="\x01", **options), [], [samples.byte_level()])
        model, oracle = model_of(*probe.checked_tokenizer(spec)), samples.oracle(spec)
        for text in ("\x01", ".\x01\x01/", "a\x01a"):
            assert model.tokenize(text) == expected(oracle, text)


def test_a_piece_with_a_plain_space_is_not_its_byte_level_twin():
    """ModernBERT has both."""
    model = samples.byte_bpe()
    model["vocab"]["  "] = len(model["vocab"])
    tokens, _ = probe.checked_tokenizer(spec_of(model, [], [samples.byte_level()], [("  ", "normalized")]))
    assert tokens == list(model["vocab"])


def test_a_search_takes_the_byte_level_tokens_that_it_shows():
    contents, spec = inner(compiled("roberta")[0]).contents, SPECS["roberta"]
    model = Model.over(contents._replace(dim=16, words=assemble.dense_table(samples.table_for(spec))))
    (token,) = model.tokenize(" дом")
    assert model.most_similar(token) == model.most_similar(" дом")
    assert model.most_similar("é") != model.most_similar(list(model).index("é"))
    assert {"house", "дом"} <= set(tasks._whole_words(model))


def test_byte_level_tokens_spell_bytes_that_are_not_utf8():
    model, _ = compiled("roberta")
    for data in map(bytes.fromhex, MALFORMED):
        assert "".join(model.tokenize(b"a" + data)) == "a" + "".join(samples.ALPHABET[byte] for byte in data)


@pytest.mark.parametrize(
    ("shares", "wanted"), [(True, ["北  京", "北  京", "a"]), (False, ["北  京", "<unk>", "<unk>", "a"])]
)
def test_a_stripped_space_may_begin_the_next_added_token(shares, wanted, monkeypatch):
    """The normaliser puts spaces around this token. Versions of the library differ in what follows."""
    added = [("北  京", "normalized", "lstrip", "rstrip")]
    spec = spec_of(samples.word_piece(), [samples.bert()], [part("BertPreTokenizer")], added)
    text = "北  京北  京a"
    assert model_of(*probe.checked_tokenizer(spec)).tokenize(text) == expected(samples.oracle(spec), text)
    monkeypatch.setattr(library, "shares_spaces", lambda: shares)
    assert model_of(*compiling.compile_tokenizer(spec, library.Original(spec))).tokenize(text) == wanted


@pytest.mark.parametrize("dim", [3, 64, 150])
@pytest.mark.parametrize(("scaled", "weighed"), [(False, False), (True, False), (True, True), (False, True)])
def test_rows_of_bytes_add_up_to_the_bits_of_one_row_after_another(dim, scaled, weighed):
    rng, contents = np.random.default_rng(0), inner(compiled("words")[0]).contents
    count = contents.words.rows
    scales = rng.integers(0x7600, 0x7F00, (count, 1), np.uint16) if scaled else None
    tier = Tier(count, (Part(rng.integers(-128, 128, (count, dim), np.int8)),), scales)
    weights = rng.uniform(0.1, 3, count).astype(np.float32) if weighed else None
    contents = contents._replace(dim=dim, subwords=contents.subwords._replace(weights=weights))
    texts = [" ".join(rng.choice(samples.CORPUS.split(), size)) for size in (*range(10), 33, 70, 1500)]
    # A table with places is read one row at a time.
    found, wanted = (
        Model.over(contents._replace(words=Table((tier,), places=places))).embed(texts)
        for places in (None, np.arange(count, dtype=np.uint32))
    )
    assert found.tobytes() == wanted.tobytes()
    assert found[1:].any(axis=1).all()


@pytest.mark.parametrize("name", samples.specs())
@given(data=st.lists(st.binary(max_size=3) | TEXTS.map(str.encode), max_size=4).map(b"".join))
@settings(max_examples=25)
def test_bytes_that_are_not_utf8_get_tokens_of_the_model(name, data):
    model, _ = compiled(name)
    assert all(token in model for token in model.tokenize(data))
    assert model.tokenize(data.decode("utf-8", "surrogateescape")) == model.tokenize(data)


# Overlong spellings of "A", a space, "é" and "日"; a surrogate; a value past Unicode; a cut; lone tails.
MALFORMED = [
    "c181",
    "e08181",
    "f0808181",
    "e080a0",
    "e083a9",
    "f08697a5",
    "eda0bd",
    "f4908080",
    "e697",
    "8080",
]


def tokens_of(model, data):
    return ["<0x>" if token in samples.BYTES else token for token in model.tokenize(data)]


@pytest.mark.parametrize("name", samples.specs())
def test_each_byte_of_a_malformed_sequence_is_a_stray_byte(name):
    model, _ = compiled(name)
    for data in map(bytes.fromhex, MALFORMED):
        for text in (b"the %b house", b"the%bhouse", b"%ba a%b", b"%b<mask>%b"):
            found, wanted = (
                tokens_of(model, text.replace(b"%b", run)) for run in (data, b"\xff" * len(data))
            )
            assert found == wanted, (text, data)


@pytest.mark.parametrize("name", samples.specs())
def test_a_deleted_character_does_not_join_the_stray_bytes_around_it(name):
    model, _ = compiled(name)
    for between in map(str.encode, "\0\x01\xad\u0301\u200b\ufeff\ufffd"):
        for whole in map(str.encode, "é中▁"):
            found = tokens_of(model, b"caf" + whole[:-1] + between + whole[-1:])
            assert found == tokens_of(model, b"caf" + b"\xff" * len(whole[:-1]) + between + b"\xff"), between


def test_stray_bytes_count_as_characters_where_a_text_is_cut():
    spec = samples.specs()["words"]
    tokens, tokenizer = compiling.compile_tokenizer(spec, library.Original(spec))
    model = model_of(tokens, tokenizer._replace(max_tokens=4, token_characters=2))
    assert model.tokenize(b"\x80\x80\x80\x80 the house") == ["<unk>", "the"]


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        (spec_of(samples.word_piece(), [part("ByteLevel")]), "normalizer 'ByteLevel'"),
        (spec_of(samples.word_piece(), [samples.replace("a|bc", "", "Regex")]), "pattern 'a|bc'"),
        (spec_of(samples.word_piece(), [], [part("UnicodeScripts")]), "pre-tokenizer 'UnicodeScripts'"),
        (
            spec_of(samples.unigram(), [], [samples.metaspace(), part("Whitespace")]),
            "'Metaspace' in this place",
        ),
        (spec_of(samples.byte_bpe(), [], samples.split_bytes(r"\w+|\W")), "'Split' with the pattern"),
        (
            spec_of(samples.byte_bpe(), [], samples.split_bytes(samples.QWEN_2, behavior="Contiguous")),
            "'Split', which does not isolate",
        ),
        (spec_of(samples.word_piece(), [], [samples.byte_level()]), "'ByteLevel' in this place|cannot use"),
        (spec_of(samples.bpe(dropout=0.5)), "dropout"),
        (spec_of(samples.bpe(unk_token=None)), "unknown token"),
        (
            spec_of(samples.unigram() | {"vocab": [["<unk>", 0.0], ["a", -1.0], ["a", -2.0]]}),
            "repeat|cannot use",
        ),
        (spec_of(samples.word_piece(), [part("Magic")]), "the tokenizers library cannot use it"),
    ],
)
def test_a_part_that_cannot_be_matched_is_named(spec, named):
    with pytest.raises(SourceError, match=named):
        probe.checked_tokenizer(spec)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda own: own._replace(word_limit=own.word_limit + 1), "model"),
        (lambda own: own._replace(steps=own.steps[:2]), "normalizer 'BertNormalizer'"),
        (lambda own: own._replace(added_normalized=None), "added tokens"),
    ],
)
def test_the_probe_catches_a_tokenizer_that_is_nearly_right(change, named, monkeypatch):
    def nearly(spec, original):
        tokens, own = compiling.compile_tokenizer(spec, original)
        return tokens, change(own)

    monkeypatch.setattr(probe, "compile_tokenizer", nearly)
    with pytest.raises(SourceError, match=f"cannot match this tokenizer's {named}: it splits"):
        probe.checked_tokenizer(samples.specs()["bert"])
