"""`--pooling` on the command line."""

from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

TEXTS = ["The fire spread, police said.", "", "rain"]
LINES = "\n".join(TEXTS).encode()


def test_embed_follows_the_flag_and_else_the_file(cli, lee_bin, lossless_model):
    cli.ok("build", lee_bin, "m.fts", "--codec", "float32", "--pooling", "semantic")
    assert b"semantic by default" in cli.ok("info", "m.fts")
    for arguments, pooling in [
        (["m.fts"], "semantic"),
        (["m.fts", "--pooling", "mean"], "mean"),
        ([lee_bin, "--pooling", "semantic"], "semantic"),
    ]:
        cli.ok("embed", *arguments, "-o", "out.npy", stdin=LINES)
        assert_array_equal(np.load("out.npy"), lossless_model.embed(TEXTS, pooling=pooling))


def test_an_older_file_says_how_to_add_it_and_nothing_is_written(cli):
    old = Path(__file__).parents[1] / "golden" / "pq.fts"
    assert "ftstore build" in cli.fails("embed", old, "--pooling", "semantic", "-o", "out.npy")
    assert not list(Path().iterdir())
    assert "--pooling" in cli.fails("embed", old, "--words", "--pooling", "mean")
