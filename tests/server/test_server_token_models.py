import numpy as np
import token_samples as samples

import ftstore


def test_a_token_model_is_served_by_its_own_rule(serve, tmp_path):
    folder = samples.write_folder(tmp_path / "static", samples.model2vec_files(samples.specs()["mistral"]))
    with ftstore.Store(tmp_path / "store") as store:
        store.add("static", ftstore.build(folder, tmp_path / "m.fts", codec="int8").target)
    model, client, text = ftstore.open(tmp_path / "m.fts"), serve(tmp_path / "store").client, "unhoused mice"

    def post(route, **fields):
        return client.post(f"/v1/{route}", json={"model": "static", **fields})

    answer = post("embeddings", input=text).json()
    assert np.array_equal(np.float32(answer["data"][0]["embedding"]), model.embed(text))
    assert np.array_equal(
        np.float32(post("vectors", words=["mice"]).json()["data"][0]["vector"]), model["mice"]
    )
    assert post("similar", positive="house").json()["data"][0]["word"] == model.most_similar("house")[0][0]
    for option in ({"tokenizer": "words"}, {"pooling": "semantic"}):
        refused = post("embeddings", input=text, **option)
        assert refused.status_code == 400 and "token model" in refused.text
