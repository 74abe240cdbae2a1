"""The `pooling` field of /v1/embeddings."""

from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

import ftstore

TEXTS = ["The fire spread, police said.", ""]


def test_the_field_picks_the_pooling(server, lee_lossless):
    for pooling in ("semantic", "mean", None):
        reply = server.client.post("/v1/embeddings", json={"model": "en", "input": TEXTS, "pooling": pooling})
        found = np.array([each["embedding"] for each in reply.json()["data"]], np.float32)
        assert_array_equal(found, ftstore.open(lee_lossless).embed(TEXTS, pooling=pooling))


def test_an_older_file_is_refused_without_its_path(serve):
    client = serve(Path(__file__).parents[1] / "golden" / "pq.fts").client
    for pooling in ("semantic", "max"):
        reply = client.post("/v1/embeddings", json={"input": "house", "pooling": pooling})
        assert (reply.status_code, reply.json()["error"]["param"]) == (400, "pooling")
        assert "golden" not in reply.text
