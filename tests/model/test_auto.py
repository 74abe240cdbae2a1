"""tokenizer="auto": raw text is split into the words that the model stores."""

import numpy as np
import pytest
from fasttext_files import random_rows
from gensim.test.utils import datapath
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import ftstore
from ftstore.sources.arrays import pack_keys

pytestmark = pytest.mark.filterwarnings("ignore::ftstore.CoverageWarning")

WORDS = [
    ",",
    "!",
    "Hilfe",
    "Drucker",
    "kaputt",
    "l'",
    "homme",
    "don",
    "'t",
    "should",
    "n't",
    "John",
    "'s",
    "U.S.",
    "C++",
    "e",
    "mail",
    "well-known",
    "café",
    "fine",
    "NASA",
    "Ärger",
    "οδός",
    "한국",
    "$",
    "🩷",
    "love",
    "you",
    "aujourd'hui",
    "d'",
    "etc.",
    "我们",
    "喜欢",
    "北京",
    "北京大学",
    "大学",
    "北",
    "京",
    "T恤",
    "年",
    "2024",
    "iPhone",
    "中华人民共和国",
    "東京",
    "に",
    "行く",
    "コンピューター",
    "ガス",
    "ฉัน",
    "รัก",
    "น้ำ",
    "ภาษาไทย",
    "\xa0",
    "\x08",
    "</s>",
]


def build(folder, words, *counts):
    path = folder / f"{len(list(folder.iterdir()))}.fts"
    ftstore.build((words, random_rows(len(words), 8), *counts), path, codec="float32", tokenizer="auto")
    return ftstore.open(path)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return build(tmp_path_factory.mktemp("auto"), WORDS)


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Hilfe! Drucker, kaputt.", "Hilfe Drucker kaputt"),
        ("Hilfe ! etc.", "Hilfe ! etc."),
        ("HILFE drucker Kaputt nasa ÄRGER ΟΔΌΣ", "Hilfe Drucker kaputt NASA Ärger οδός"),
        ("l'homme L’Homme d'aujourd’hui", "l' homme l' homme d' aujourd'hui"),
        ("don't shouldn’t John's", "don 't should n't John 's"),
        ("(U.S.), «C++» e-mail Well-known,", "U.S. C++ e mail well-known"),
        ("Hilfe/Drucker--kaputt...xyz", "Hilfe Drucker kaputt xyz"),
        ("cafe\u0301 CAFE\u0301! \u1112\u1161\u11ab\u1100\u116e\u11a8", "café café 한국"),
        ("Hilfe\xa0Drucker \xa0 \x08 \ufeffkaputt\u3000", "Hilfe Drucker kaputt"),
        ("ﬁne Druck\xader ＮＡＳＡ ｶﾞｽ", "fine Drucker NASA ガス"),
        ("love🩷you $2024 ☃", "love 🩷 you $ 2024"),
        ("我们喜欢北京大学。", "我们 喜欢 北京大学"),
        ("2024年我们喜欢T恤，nasa中华人民共和国", "2024 年 我们 喜欢 T恤 NASA 中华人民共和国"),
        ("我们魑魅喜欢abc", "我们 魑魅 喜欢 abc"),
        ("東京に行くコンピューター", "東京 に 行く コンピューター"),
        ("ฉันรักน้ำภาษาไทย", "ฉัน รัก น้ำ ภาษาไทย"),
    ],
)
def test_raw_text_becomes_the_stored_words(model, text, tokens):
    tokens = tokens.split(" ")
    assert model.tokenize(text) == tokens
    assert_array_equal(model.embed(text), model.embed([tokens])[0])
    lost = sum(token not in WORDS for token in tokens)
    assert model.coverage(text)[2:] == (lost / len(tokens), len(tokens))


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("C#, (c#) C, (.NET) .NET, ...net (net)", "C# C# C .NET .NET net net"),
        ("#tag, #Tag tag, #net @user: 100%,", "#tag #tag tag net @user 100%"),
        ("Mr., (etc.) MR. net.) Ph.D.,", "Mr. etc. Mr. net Ph.D."),
        ("U.S.'s U.S.’s u.s.-based U.S./net C.C.", "U.S. 's U.S. 's U.S. based U.S. net C C"),
        ("anti-U.S. U.S.-Ph.D. Ph.D.-based net.tag", "anti U.S. U.S. Ph.D. Ph.D. based net tag"),
        ("U's.C net'U.S.", "U 's C net U.S."),
        ("👍🏽 ❤️❤️ net❤ 👍️👍", "👍 ❤️ ❤️ net ❤️ 👍 👍"),
    ],
)
def test_a_word_keeps_the_marks_that_are_its_own(tmp_path, text, tokens):
    words = ".NET net net. #tag tag @user C# C Mr. etc. U.S. Ph.D. 's s.c U based 100% 100 👍 ❤️"
    assert build(tmp_path, words.split()).tokenize(text) == tokens.split()


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Işık IŞIK SINIR SİNİR IS", "ışık ışık sınır sinir is"),
        ("GRÖSSE MASSE " + "I" * 96, "Größe Masse " + "I" * 96),
        ("d'instal·lació", "d instal·lació"),
    ],
)
def test_letters_whose_capital_is_anothers_and_a_word_after_an_elision(tmp_path, text, tokens):
    words = "d is ışık sınır sinir ıs Maße Masse Größe instal·lació instal lació"
    ftstore.build((words.split(), np.eye(12), np.arange(120, 0, -10)), tmp_path / "m.fts", codec="float32")
    assert ftstore.open(tmp_path / "m.fts").tokenize(text) == tokens.split()


@pytest.mark.parametrize("tokenizer", ["auto", "words", "jieba"])
def test_accents_and_spaces_are_normalised(model, tokenizer):
    plain = model.embed("Ärger Hilfe", tokenizer=tokenizer)
    assert plain.any()
    assert_array_equal(model.embed("A\u0308rger\xa0Hilfe", tokenizer=tokenizer), plain)
    assert not model.embed("A\u0308rger\xa0Hilfe", tokenizer="whitespace").any()


@pytest.mark.parametrize("tokenizer", ["auto", "words"])
def test_a_decomposed_word_is_used_only_if_it_alone_is_stored(tmp_path, tokenizer):
    model = build(tmp_path, ["e\u0301te\u0301", "été", "a\u0300"])
    assert model.tokenize("e\u0301te\u0301 a\u0300", tokenizer=tokenizer) == ["été", "a\u0300"]


def test_counts_or_ranks_settle_a_split(tmp_path):
    life, student = ["研究", "生命"], ["研究生", "命"]
    filler = [f"w{number * 37 % 100}" for number in range(100)]
    for common, rare in [(life, student), (student, life)]:
        assert build(tmp_path, common + filler + rare).tokenize("研究生命") == common
        assert build(tmp_path, rare + common, [1, 2, 900, 800]).tokenize("研究生命") == common
        assert build(tmp_path, common + filler + rare, [900] * 2 + [5] * 102).tokenize("研究生命") == common


def test_an_alphabetical_order_is_no_rank(tmp_path):
    # Were it one, 一 would pass for the commonest word.
    words = sorted(["一", "一一", "一龙", "龙龙", "龙龙龙", *(chr(0x4E01 + n) * 2 for n in range(2000))])
    assert build(tmp_path, words).tokenize("一龙龙龙") == ["一龙", "龙龙"]
    letters = str.maketrans("0123456789", "abcdefghij")
    ranked = [f"{number * 7919 % 10 ** len(str(number))}x".translate(letters) for number in range(20_000)]
    shuffled = [ranked[number * 7919 % 20_000] for number in range(20_000)]
    orders = ranked, sorted(ranked), sorted(ranked, reverse=True), shuffled
    assert [pack_keys(order).ordered_by_frequency() for order in orders] == [True, False, False, False]


def test_a_large_vocabulary_finds_no_word_by_its_hash_alone(tmp_path):
    letters = [chr(0x4E00 + number) for number in range(600)]
    pairs = [first + second for first in letters for second in letters]
    model = build(tmp_path, pairs[::2])
    text = "，".join(first + second for first, second in zip(pairs[1::40], pairs[::40], strict=True))
    assert "".join(model.tokenize(text)) == text.replace("，", "")


def test_own_words_are_found(tmp_path, model):
    with ftstore.Store(tmp_path / "store") as store:
        store.add("m", model.path)
        store.set_words("m", {"魑魅": random_rows(1, 8)[0], "Zork": random_rows(1, 8)[0]})
        assert store["m"].tokenize("zork, 我们魑魅魍") == ["Zork", "我们", "魑魅", "魍"]


def test_unknown_pieces_are_composed(lee_lossless):
    model = ftstore.open(lee_lossless)
    # Many pieces that all come from the same scratch space.
    text, tokens = "FIRE, ze\u0301bra qu\u0308ux-ﬁzz " * 300, ["fire", "zébra", "qüux", "fizz"] * 300
    assert model.coverage(text, tokenizer="auto") == (0.25, 0.75, 0, 1200)
    assert_array_equal(model.embed(text, tokenizer="auto"), model.embed([tokens])[0])


def test_a_long_call_gives_the_bits_of_short_ones(lee_small):
    with open(datapath("lee_background.cor"), encoding="utf-8") as corpus:
        model, texts = ftstore.open(lee_small), corpus.read()[:60_000].replace("fi", "ﬁ").split(". ")
    singly = [model.embed(text, tokenizer="auto") for text in texts]
    assert_array_equal(model.embed(texts, tokenizer="auto"), singly)


def test_a_classifier_splits_when_asked(classifier_lossless):
    model, raw = ftstore.open(classifier_lossless), "__label__t1 The FIRE, near Sydney."
    assert model.predict(raw, -1, tokenizer="auto") == model.predict("the fire near sydney", -1)
    assert model.predict(raw, -1) != model.predict("the fire near sydney", -1)


@pytest.mark.parametrize("tokens", [["我们", "喜欢", "北京大学", "中华人民共和国"], ["ฉัน", "รัก", "น้ำ"]])
def test_a_long_run_is_not_cut_inside_a_word(model, tokens):
    assert model.tokenize("".join(tokens) * 3000) == tokens * 3000


@pytest.mark.parametrize(
    "unit", ["a", "'", "a'", "l'", "\u0301", "a\u0323\u0301", "北", "ﬃ", "\u0f73", "Σ.", "\udcff"]
)
def test_a_megabyte_without_a_space_ends(model, unit):
    assert model.tokenize(unit * 300_000 + " Hilfe", lower=True)[-1] == "Hilfe"


@given(
    st.lists(st.sampled_from([*WORDS, *"'’-.́ ﬁＡ魑", "x" * 1000]) | st.characters()).map("".join)
    | st.binary()
)
def test_embed_reads_what_tokenize_gives(model, text):
    tokens = model.tokenize(text)
    assert all(tokens)
    assert_array_equal(model.embed(text), model.embed([tokens])[0])
