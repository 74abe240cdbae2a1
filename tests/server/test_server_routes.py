"""Each route's answers and refusals, over a real socket."""

import base64
import json
from urllib.parse import quote

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ftstore
from ftstore.model import rules

ODD = '../"ö dd"/{x}'
TEXTS = ["the fire\nspread", "", "głowa 日本語"]


def post(server, route, **body):
    return server.client.post(f"/v1/{route}", content=json.dumps(body))


def data(server, route, **body):
    response = post(server, route, **body)
    assert response.status_code == 200, response.text
    return response.json()["data"]


@pytest.fixture
def openai_client(server):
    openai = pytest.importorskip("openai")
    direct = openai.DefaultHttpxClient(trust_env=False)
    url = f"http://127.0.0.1:{server.port}/v1"
    with openai.OpenAI(base_url=url, api_key="unused", max_retries=0, http_client=direct) as client:
        yield client


@pytest.mark.parametrize("encoding", [{}, {"encoding_format": "float"}])  # the client's default is base64
@pytest.mark.parametrize("copies", [1, 300])  # on the event loop, and in a thread
def test_openai_client_gets_the_exact_vectors(openai_client, lee_lossless, encoding, copies):
    answer = openai_client.embeddings.create(
        model="en", input=TEXTS * copies, dimensions=48, user="u", **encoding
    )
    found = np.array([item.embedding for item in answer.data], np.float32)
    assert np.array_equal(found, ftstore.open(lee_lossless).embed(TEXTS * copies))
    assert [item.index for item in answer.data] == list(range(3 * copies))
    assert (answer.model, answer.usage.prompt_tokens, answer.usage.total_tokens) == (
        "en",
        5 * copies,
        5 * copies,
    )


def test_openai_client_lists_models_and_understands_errors(openai_client, lee_lossless):
    import openai

    assert [model.id for model in openai_client.models.list()] == [ODD, "en", "topics", "words"]
    english = openai_client.models.retrieve("en")
    assert (english.dim, english.content_hash) == (48, ftstore.open(lee_lossless).digest)
    with pytest.raises(openai.NotFoundError) as refused:
        openai_client.embeddings.create(model="de", input="Haus")
    assert (refused.value.code, refused.value.param) == ("model_not_found", "model")
    with pytest.raises(openai.BadRequestError, match="token ids"):
        openai_client.embeddings.create(model="en", input=[[1, 2], [3]])


def test_embedding_options(server, lee_lossless):
    options = {"tokenizer": "words", "lower": True, "normalize": True}
    found = data(server, "embeddings", model="en", input=["The Fire, now", None], **options)
    expected = ftstore.open(lee_lossless).embed(["The Fire, now", None], **options)
    assert np.array_equal(np.array([item["embedding"] for item in found], np.float32), expected)


@pytest.mark.parametrize("name", [name for name in rules.NAMES if name != "jieba"])
def test_every_tokenizer_of_the_kernels(server, lee_lossless, name):
    (found,) = data(server, "embeddings", model="en", input="The fire, now!", tokenizer=name)
    expected = ftstore.open(lee_lossless).embed("The fire, now!", tokenizer=name)
    assert np.array_equal(np.float32(found["embedding"]), expected)


def test_null_is_the_default_and_a_byte_order_mark_is_passed_over(server):
    body = {"model": "en", "positive": "fire", "negative": None, "topn": None, "approximate": None}
    for start in (b"", b"\xef\xbb\xbf"):
        found = server.client.post("/v1/similar", content=start + json.dumps(body).encode()).json()["data"]
        assert found == data(server, "similar", model="en", positive="fire", topn=10)


def test_neighbours_of_vectors_match_gensim(server, lee_gensim):
    fire, water = lee_gensim["fire"], lee_gensim["water"]
    for positive, negative, same in [
        (fire.tolist(), [], ([fire], [])),
        ([fire.tolist(), "israel"], water.tolist(), ([fire, "israel"], [water])),
        ([1] + [0] * 47, [], ([np.eye(48, dtype=np.float32)[0]], [])),
    ]:
        found = data(server, "similar", model="en", positive=positive, negative=negative, topn=3)
        expected = dict(lee_gensim.most_similar(*same, topn=3))
        assert {item["word"]: item["cosine"] for item in found} == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("route", "body", "message"),
    [
        ("similar", {"topn": 0}, "'topn' must be a whole number from 1 to 50"),
        ("similar", {"positive": [1, 2]}, "a vector in 'positive' must be a list of 48 numbers"),
        ("embeddings", {"input": []}, "'input' must be a string or a non-empty list of strings"),
        ("embeddings", {"input": "a", "lower": 1}, "'lower' must be true or false"),
        ("vectors", {"words": "a", "encoding_format": 1}, "'encoding_format' must be 'base64' or 'float'"),
    ],
)
def test_a_refusal_says_what_is_expected(server, route, body, message):
    assert post(server, route, model="en", **body).json()["error"]["message"] == message


@pytest.mark.parametrize("escaped", [True, False])
def test_a_large_body_gives_what_its_texts_give_by_themselves(server, lee_lossless, escaped):
    long = 'fire "😀" \\ głowa\n日本語 ' * 1200
    texts = [None, long, '"input": ["a"]', *["the fire, " * 30] * 200, long[5:], ""]
    body = json.dumps({"user": '"input":', "input": texts, "model": "en"}, ensure_ascii=escaped, indent=1)
    assert len(body.encode()) > 130_000
    found = server.client.post("/v1/embeddings", content=body).json()["data"]
    assert [item["index"] for item in found] == list(range(len(texts)))
    expected = ftstore.open(lee_lossless).embed(texts)
    assert np.array_equal(np.float32([item["embedding"] for item in found]), expected)
    words = ["fire", long, "water"]
    body = json.dumps({"model": "en", "words": words}, ensure_ascii=escaped)
    assert [item["word"] for item in server.client.post("/v1/vectors", content=body).json()["data"]] == words


def test_every_reply_names_the_version_that_gave_it(server):
    digest = server.client.get("/v1/models/topics").json()["content_hash"]
    bodies = {"embeddings": "input", "predict": "input", "vectors": "words", "similar": "positive"}
    for route, field in bodies.items():
        assert post(server, route, model="topics", **{field: "fire"}).json()["content_hash"] == digest
    assert data(server, "vectors", model="en", words=[]) == []


def test_usage_counts_the_tokens_of_long_texts(server):
    texts = ["abc de " * 20_000, None, "f", "g  " * 9000 + "h"]
    assert post(server, "embeddings", model="en", input=texts).json()["usage"]["total_tokens"] == 49_002


def test_word_vectors_match_gensim(server, lee_gensim):
    found = data(server, "vectors", model="en", words=["fire", "firefihgters"])
    assert [(item["word"], item["known"]) for item in found] == [("fire", True), ("firefihgters", False)]
    np.testing.assert_allclose(
        [item["vector"] for item in found], lee_gensim[["fire", "firefihgters"]], atol=1e-6
    )
    known, unseen = data(server, "vectors", model="words", words=["fire", "qqqq"], encoding_format="base64")
    assert np.array_equal(np.frombuffer(base64.b64decode(known["vector"]), "<f4"), lee_gensim["fire"])
    assert unseen == {"word": "qqqq", "known": False, "vector": None}


def test_neighbours_match_gensim(server, lee_gensim):
    query = {"positive": ["israel", "arafat"], "negative": ["sharon"], "topn": 5, "restrict_vocab": 900}
    found = {item["word"]: item["cosine"] for item in data(server, "similar", model="en", **query)}
    assert found == pytest.approx(dict(lee_gensim.most_similar(**query)), abs=1e-5)


def test_predictions_match_fasttext(server, classifier_bin):
    import fasttext

    labels, probabilities = fasttext.load_model(str(classifier_bin)).predict(["the fire spread"], k=-1)
    first, empty = data(server, "predict", model="topics", input=["the fire\nspread", None], k=-1)
    assert first["labels"] == labels[0]
    assert first["probabilities"] == pytest.approx(probabilities[0], abs=1e-4)
    assert empty == {"index": 1, "labels": [], "probabilities": []}


def test_names_and_words_are_data(server):
    assert server.client.get(f"/v1/models/{quote(ODD, safe='')}").json()["id"] == ODD
    word = data(server, "similar", model=ODD, positive="b", topn=1)[0]["word"]
    assert word == "a\udcff"
    assert data(server, "vectors", model=ODD, words=word) == [{"word": word, "known": True, "vector": [1, 0]}]
    assert not data(server, "vectors", model="en", words="half \ud83d\0")[0]["known"]
    assert any(data(server, "embeddings", model="en", input="half \ud83d")[0]["embedding"])


@pytest.mark.parametrize(
    ("route", "body", "status", "code", "param"),
    [
        ("embeddings", {"model": None, "input": "a"}, 400, "missing_field", "model"),
        ("embeddings", {"model": "\ud83d", "input": "a"}, 404, "model_not_found", "model"),
        ("embeddings", {"model": "", "input": "a"}, 404, "model_not_found", "model"),
        ("embeddings", {"model": "x" * 9000, "input": "a"}, 404, "model_not_found", "model"),
        ("embeddings", {}, 400, "missing_field", "input"),
        ("embeddings", {"input": [1, 2]}, 400, "token_ids_unsupported", "input"),
        ("embeddings", {"input": [["a"]]}, 400, "invalid_value", "input"),
        ("embeddings", {"input": ["a"] * 1001}, 400, "batch_too_large", "input"),
        ("embeddings", {"input": "a", "dimensions": 8}, 400, "dimensions_unsupported", "dimensions"),
        ("embeddings", {"input": "a", "encoding_format": "hex"}, 400, "invalid_value", "encoding_format"),
        ("embeddings", {"input": "a", "normalise": True}, 400, "unknown_field", "normalise"),
        ("embeddings", {"input": "a" * 200_000}, 413, "body_too_large", None),
        ("embeddings", {"input": "a", "language": "en"}, 400, "invalid_value", "language"),
        ("embeddings", {"input": ["a" * 50] * 1001}, 400, "batch_too_large", "input"),
        ("embeddings", {"input": ["a" * 50_000, 1]}, 400, "invalid_value", "input"),
        ("vectors", {"words": ["a" * 50_000, None]}, 400, "invalid_value", "words"),
        ("vectors", {"words": [None]}, 400, "invalid_value", "words"),
        ("embeddings", {"input": []}, 400, "invalid_value", "input"),
        ("embeddings", {"input": "a", "tokenizer": "\ud83d"}, 400, "invalid_value", "tokenizer"),
        ("embeddings", {"input": "a", "tokenizer": "jieba"}, 400, "invalid_value", "tokenizer"),
        ("predict", {"model": "topics", "input": []}, 400, "invalid_value", "input"),
        ("similar", {"positive": ["a"] * 1001}, 400, "batch_too_large", "positive"),
        ("similar", {"positive": ["fire", 1]}, 400, "invalid_value", "positive"),
        ("similar", {"negative": [[]]}, 400, "invalid_value", "negative"),
        ("similar", {"positive": [float("nan")] * 48}, 400, "invalid_value", "positive"),
        ("similar", {"positive": [[1e308] * 48] * 2}, 400, "invalid_value", "positive"),
        ("similar", {"positive": [10**400] * 48}, 400, "invalid_value", "positive"),
        ("similar", {}, 400, "missing_field", "positive"),
        ("similar", {"positive": "a", "topn": 51}, 400, "invalid_value", "topn"),
        ("similar", {"positive": "a", "topn": True}, 400, "invalid_value", "topn"),
        ("similar", {"model": "words", "negative": "qqqq"}, 404, "word_not_found", "negative"),
        ("similar", {"model": ODD, "positive": "zero"}, 404, "word_not_found", "positive"),
        ("predict", {"input": "a"}, 400, "not_a_classifier", "model"),
        ("predict", {"model": "topics", "input": "a", "k": 0}, 400, "invalid_value", "k"),
        (
            "predict",
            {"model": "topics", "input": "a", "threshold": float("nan")},
            400,
            "invalid_value",
            "threshold",
        ),
        ("nothing", {}, 404, "route_not_found", None),
        ("models", {}, 405, "method_not_allowed", None),
    ],
)
def test_refusals_have_openais_shape(server, route, body, status, code, param):
    response = post(server, route, **{"model": "en"} | body)
    error = response.json()["error"]
    assert (response.status_code, error["code"], error["param"]) == (status, code, param)
    assert error["type"] == "invalid_request_error" and 10 < len(error["message"]) < 300


def test_a_wrong_method_is_told_the_right_ones(server):
    assert server.client.get("/v1/predict").headers["allow"] == "POST"
    assert server.client.post("/v1/models/en").headers["allow"] == "GET, HEAD"
    assert server.client.head("/health").status_code == 200


@pytest.mark.parametrize(
    ("route", "options"),
    [
        ("embeddings", {"model": "en", "normalize": True, "lower": True}),
        ("predict", {"model": "topics", "k": 2}),
    ],
)
@pytest.mark.parametrize("text", [*TEXTS, "The Fire", None])
def test_a_lone_text_gets_the_answer_that_it_has_in_a_batch(server, route, options, text):
    assert (
        data(server, route, input=[text], **options) == data(server, route, input=[text] * 2, **options)[:1]
    )


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b'{"input":"\xff"}', b"[" * 60_000, b"1" * 9000], ids=len)
def test_a_body_that_is_no_json_object(server, body):
    response = server.client.post("/v1/embeddings", content=body)
    assert (response.status_code, response.json()["error"]["code"]) == (400, "invalid_json")


def test_the_body_limit_holds_for_chunked_bodies(server):
    def chunks(count):
        yield from [b'{"model":"en","input":"', *[b"fire " * 2000] * count, b'"}']

    assert server.client.post("/v1/embeddings", content=chunks(19)).json()["usage"]["total_tokens"] == 38_000
    response = server.client.post("/v1/embeddings", content=chunks(21))
    assert (response.request.headers["transfer-encoding"], response.status_code) == ("chunked", 413)


texts = st.text(st.characters() | st.sampled_from("\ud83d\udcff\0"), max_size=6)
values = st.recursive(st.none() | st.booleans() | st.integers() | st.floats() | texts, st.lists, max_leaves=3)


@pytest.mark.parametrize("route", ["embeddings", "vectors", "similar", "predict"])
@given(st.data())
def test_no_value_of_any_field_causes_a_500(server, route, drawn):
    operation = server.client.get("/openapi.json").json()["paths"][f"/v1/{route}"]["post"]
    names = list(operation["requestBody"]["content"]["application/json"]["schema"]["properties"])
    body = {
        "model": "topics",
        names[1]: drawn.draw(texts),
        drawn.draw(st.sampled_from(names)): drawn.draw(values),
    }
    assert post(server, route, **body).status_code in (200, 400, 404)


def test_the_openapi_document_describes_the_real_replies(server):
    jsonschema = pytest.importorskip("jsonschema")
    document = server.client.get("/openapi.json").json()
    bodies = {
        "/v1/embeddings": {"model": "en", "input": ["a"]},
        "/v1/vectors": {"model": "words", "words": ["fire", "qqqq"]},
        "/v1/similar": {"model": "en", "positive": "fire"},
        "/v1/predict": {"model": "topics", "input": "fire"},
    }
    assert len(document["paths"]) == 10
    for path, methods in document["paths"].items():
        ((method, operation),) = methods.items()
        response = server.client.request(method, path.format(name="en"), json=bodies.get(path))
        content = operation["responses"]["200"]["content"][response.headers["content-type"].partition(";")[0]]
        jsonschema.validate(response.text if path == "/metrics" else response.json(), content["schema"])
        if path in bodies:
            jsonschema.validate(
                bodies[path], operation["requestBody"]["content"]["application/json"]["schema"]
            )
    jsonschema.validate(post(server, "nothing").json(), document["components"]["schemas"]["Error"])


def test_metrics_count_and_take_no_label_from_a_client(server):
    from prometheus_client.parser import text_string_to_metric_families

    def samples():
        families = text_string_to_metric_families(server.client.get("/metrics").text)
        return {(s.name, *sorted(s.labels.values())): s.value for family in families for s in family.samples}

    before = samples()
    data(server, "vectors", model=ODD, words=["b", "c", "d"])
    post(server, "vectors", model="made-up", words="a")
    server.client.get("/made-up")
    server.client.get("/v1/models/made-up")
    after = samples()
    for key, rise in [
        (("ftstore_results_total", ODD), 3),
        (("ftstore_requests_total", "/v1/vectors", "200"), 1),
        (("ftstore_requests_total", "/v1/models/{name}", "404"), 1),
        (("ftstore_requests_total", "(other)", "404"), 1),
        (("ftstore_request_seconds_count", "/v1/vectors"), 2),
    ]:
        assert after[key] - before.get(key, 0) == rise
    assert "made-up" not in str(after)
