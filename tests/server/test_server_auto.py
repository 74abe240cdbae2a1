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
    assert ask(client, input=sentences("fr"))[0] == 409
    assert ask(client, "predict")[0] == ask(client, pooling="mean")[0] == ask(client, lower=False)[0] == 400
    assert ask(serve(store.folder, "--name", "de").client)[0] == 404
    store.add("auto", store["en"])
    assert "language" not in ask(client)[0] and names().count("auto") == 1
    with store.transaction() as changes:
        changes.remove("auto")
        changes.remove("lid")
    assert ask(client)[0] == 404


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
