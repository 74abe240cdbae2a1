"""The model "auto": all of a store's languages in one space."""

from pathlib import Path

import numpy as np
import pytest
from languages import make_store, model_file, replace_leaving_maps, sentences

TEXTS = [sentences(language)[0] for language in ("de", "ru", "en")]


def ask(client, route="embeddings", **fields):
    response = client.post(f"/v1/{route}", json={"model": "auto", "input": TEXTS} | fields)
    return (
        response.json()["data"] if response.is_success else (response.status_code, response.json()["error"])
    )


@pytest.mark.filterwarnings("ignore::ftstore.CoverageWarning")
def test_auto_follows_the_store(serve, tmp_path):
    store = make_store(tmp_path, aligned=())
    client = serve(store.folder).client

    def names():
        return [each["id"] for each in client.get("/v1/models").json()["data"]]

    assert ask(client)[1]["code"] == "not_aligned" and "auto" not in names()
    for seed in 0, 1:
        replace_leaving_maps(store, "de", model_file(tmp_path, "de", seed=seed))
        status, error = ask(client)
        assert (
            status == 409 and ("stale" in error["message"]) == bool(seed) and store.folder not in str(error)
        )
        store.align("de", to="en")
        data = ask(client, pooling="semantic")
        assert [each["language"] for each in data] == ["de", None, "en"]
        assert np.array_equal(np.float32([each["embedding"] for each in data]), store.embed(TEXTS))
    assert names() == ["auto", "de", "en", "fr", "lid"] and client.get("/v1/models/auto").json()["dim"] == 24
    french, german = ask(client, input=[sentences("fr")[0], TEXTS[0]])
    assert (french["language"], any(french["embedding"]), german["language"]) == (None, False, "de")
    assert ask(client, "predict")[0] == ask(client, pooling="mean")[0] == ask(client, lower=False)[0] == 400
    assert ask(serve(store.folder, "--name", "de").client)[0] == 404
    store.add("auto", store["en"])
    assert "language" not in ask(client)[0] and names().count("auto") == 1
    with store.transaction() as changes:
        changes.remove("auto")
        changes.remove("lid")
    assert "no classifier" in ask(client)[1]["message"]
    assert ask(client, language="de")[0]["language"] == "de"
    with store.transaction() as changes:
        changes.remove("de")
        changes.unalign("en")
    assert ask(client)[0] == 404


def test_a_request_may_say_its_languages(serve, tmp_path):
    store = make_store(tmp_path, aligned=("de",))
    client, german = serve(store.folder).client, TEXTS[0]

    def answers(texts, language):
        data = ask(client, input=texts, language=language)
        return np.float32([each["embedding"] for each in data]), [each["language"] for each in data]

    vectors, languages = answers([german, TEXTS[2]], "en")
    assert languages == ["en", "en"] and np.array_equal(vectors, store.embed([german, TEXTS[2]], "en"))
    # Enough of them for several pieces. The store has "fr" unaligned, and lacks "xx".
    vectors, languages = answers([german] * 2000, ["de", "fr", None, "xx", "lid"] * 400)
    assert languages == ["de", None, "de", None, None] * 400
    assert np.array_equal(vectors, np.outer([1, 0, 1, 0, 0] * 400, store.embed(german, "de")))
    assert answers(german, "fr")[1] == [None]
    long = [" ".join(sentences(each)[:50] * 40) for each in ("de", "fr")]
    vectors, languages = answers(long, None)
    assert len(long[0]) > 32_000 and languages == ["de", None]
    assert np.array_equal(vectors[0], store.embed(long[0], "de")) and not vectors[1].any()
    for wrong in ["de"], [], 1:
        assert ask(client, language=wrong)[1]["param"] == "language"
    for misspelt in "DE", "de-DE", "de_AT", ["en", None, "de "]:
        assert "give 'de' for" in ask(client, language=misspelt)[1]["message"]
    for unsaid in "", "auto", ["de", "", "en"]:
        assert "give null" in ask(client, language=unsaid)[1]["message"]
    assert answers(german, "pt-BR")[1] == [None]


def test_replies_carry_the_fingerprints_and_readiness_knows_of_a_stale_map(serve, tmp_path):
    store = make_store(tmp_path)
    client = serve(store.folder).client

    def version():
        listed = client.get("/v1/models/auto").json()
        answer = client.post("/v1/embeddings", json={"model": "auto", "input": TEXTS}).json()
        assert (answer["space"], answer["spaces"]) == (listed["space"], listed["spaces"])
        assert (answer["space"], answer["spaces"]) == (store.space, store.spaces)
        return answer["space"], answer["spaces"]

    first = version()
    store.add("de", model_file(tmp_path, "de", seed=1))
    second = version()
    assert second[0] != first[0] and [name for name in first[1] if first[1][name] != second[1][name]] == [
        "de"
    ]
    for seed in 0, 1:  # there and back, with no request between
        store.add("de", model_file(tmp_path, "de", seed=seed))
    assert version()[0] != second[0] and client.get("/ready").json() == {"status": "ready"}
    replace_leaving_maps(store, "de", model_file(tmp_path, "de"))
    refused = client.get("/ready")
    assert refused.status_code == 503 and "stale" in refused.text and client.get("/health").is_success
    assert "de" not in version()[1]
    store.align("de", to="en")
    assert client.get("/ready").is_success


def test_auto_never_reads_a_damaged_map_and_heals_once_it_is_restored(serve, tmp_path):
    store = make_store(tmp_path)
    client = serve(store.folder).client
    expected = ask(client)
    path = Path(store.folder, f"{store.alignments()[0].digest}.map")
    sound = path.read_bytes()
    path.chmod(0o644)
    for damaged in b"", sound[:-1000] + bytes(500) + sound[-500:]:
        path.write_bytes(damaged)
        assert ask(client)[0] == 500
        path.write_bytes(sound)
        assert ask(client) == expected
