"""Compression, archives, pipes and URLs, and files that are not models."""

import bz2
import gzip
import http.server
import lzma
import os
import pickle
import socket
import threading

import pytest
from source_samples import (
    WORDS,
    as_dict,
    fasttext_bin,
    keyed_vectors,
    navec_members,
    opened,
    refusal,
    rows,
    tar_of,
    word2vec_binary,
    word2vec_text,
    written,
    zip_of,
)

from ftstore.errors import OptionError, WriteError
from ftstore.io import compression, download
from ftstore.io.scratch import Scratch
from ftstore.sources import open_source

MODELS = {
    "fasttext": fasttext_bin(),
    "word2vec-binary": word2vec_binary(WORDS, rows(10, 3)),
    "text": word2vec_text(WORDS, rows(10, 4)),
    "gensim": pickle.dumps(keyed_vectors()),
    "navec": tar_of(navec_members()),
}
PACKINGS = {
    "gzip": gzip.compress,
    "gzip in pieces": lambda content: gzip.compress(content[:5]) + gzip.compress(content[5:]),
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd in pieces": lambda content: b"".join(map(compression.packer(".zst"), (content[:5], content[5:]))),
    "zip": lambda content: zip_of({"m": content}),
    "zip with notes": lambda content: zip_of(
        {"README": b"Model 2\nIt is good.", "m": content, "__MACOSX/._m": b""}
    ),
    "gzip in zip": lambda content: zip_of({"m.gz": gzip.compress(content)}),
    "tar.gz": lambda content: gzip.compress(tar_of({"./m": content})),
}


@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.parametrize("format", MODELS)
def test_content_decides_whatever_the_name(tmp_path, format, packing):
    plain = written(tmp_path, MODELS[format], "plain.gz")
    packed = written(tmp_path, PACKINGS[packing](MODELS[format]), "packed.bin")
    assert as_dict(packed) == as_dict(plain)
    source = open_source(packed, Scratch(tmp_path))
    assert source[1:6] == (str(packed), format, opened(plain)[0].size, 0, (str(packed),))
    assert sorted(tmp_path.iterdir()) == [packed, plain]


def test_a_zip_of_several_models(tmp_path):
    path = written(
        tmp_path, zip_of({"de.bin": MODELS["fasttext"], "de.vec": MODELS["text"], "LICENSE": b"MIT"})
    )
    assert refusal(path).endswith("name one as the member: 'de.bin', 'de.vec'")
    assert refusal(path, member="en.vec").endswith("no member 'en.vec'; it holds 'de.bin', 'de.vec'")
    assert f"{path}: LICENSE: it is not a model" in refusal(path, member="LICENSE")
    assert opened(path, member="de.vec")[0].format == "text"
    assert opened(path, member="de.bin")[0].format == "fasttext"


def test_a_member_needs_an_archive(tmp_path):
    assert "not an archive" in refusal(written(tmp_path, MODELS["text"]), member="m")
    with pytest.raises(OptionError):
        opened((WORDS, rows(10, 2)), member="m")


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"\n<!DOCTYPE html>\n<title>Error 404</title>", "a web page, not a model"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12\n", "Git LFS pointer"),
        (b"a,1,2\nb,3,4\n", "separated by spaces or tabs"),
        (bytes(range(256)), "not a fastText, word2vec"),
        (b"7z\xbc\xaf\0\0", "7z"),
        (zip_of({}), "holds no model, only nothing"),
        (zip_of({"a": b"notes", "b": b"more"}), "holds no model, only 'a', 'b'"),
        (flipped(gzip.compress(MODELS["fasttext"]), -6), "CRC"),
        (flipped(zip_of({"m": MODELS["fasttext"]}), 400), "m: cannot read"),
        (gzip.compress(gzip.compress(gzip.compress(gzip.compress(MODELS["text"])))), "more than 3 times"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_model(tmp_path, content, cause):
    path = written(tmp_path, content, "model.bin")
    message = refusal(path)
    assert message.startswith(f"{path}: ") and cause in message


def test_paths_that_are_not_files(tmp_path):
    assert refusal(tmp_path / "gone") == f"{tmp_path / 'gone'}: there is no such file"
    assert "it is a folder" in refusal(tmp_path)
    assert "no such file" in refusal(tmp_path / "two\nlines")


def test_unpacking_stops_at_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(compression, "MAX_STREAM_BYTES", 1000)
    assert "limit of 1,000 bytes" in refusal(written(tmp_path, gzip.compress(MODELS["fasttext"])))


def test_scratch_that_cannot_be_written_is_not_blamed_on_the_source(tmp_path):
    with pytest.raises(WriteError, match="gone: cannot write"):
        open_source(written(tmp_path, gzip.compress(MODELS["text"])), Scratch(tmp_path / "gone"))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[MODELS["fasttext"]], daemon=True).start()
    assert as_dict(pipe) == as_dict(written(tmp_path, MODELS["fasttext"]))


@pytest.fixture
def site(tmp_path):
    """Serves tmp_path on the loopback interface. /cut and /stalled never finish their answer."""
    finished = threading.Event()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.path not in ("/cut", "/stalled"):
                return super().do_GET()
            self.send_response(200)
            self.send_header("Content-Length", "1000")
            self.end_headers()
            self.wfile.write(b"a 1 2\n")
            finished.wait(10 if self.path == "/stalled" else 0)

        def log_message(self, *_):
            pass

    def handler(*arguments):
        return Handler(*arguments, directory=tmp_path)

    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        finished.set()
        server.shutdown()


@pytest.mark.parametrize("pack", [bytes, gzip.compress, PACKINGS["zip"]])
def test_a_url(tmp_path, site, pack):
    path = written(tmp_path, pack(MODELS["fasttext"]), "model.gz")
    assert as_dict(f"{site}/model.gz?download=1") == as_dict(path)
    assert opened(f"{site}/model.gz")[0][1:6] == (
        f"{site}/model.gz",
        "fasttext",
        len(MODELS["fasttext"]),
        0,
        (),
    )


def test_side_files_behind_a_url(tmp_path, site):
    keyed_vectors().save(str(tmp_path / "model"), sep_limit=0)
    assert as_dict(f"{site}/model") == as_dict(tmp_path / "model")


def test_failed_downloads(site, monkeypatch):
    monkeypatch.setattr(download, "PAUSES", (0,))
    secret = site.replace("//", "//me:hidden@") + "/gone?token=hidden"
    assert refusal(secret) == f"{site}/gone: cannot download: the server answered 404 File not found"
    assert "before the end of the file" in refusal(f"{site}/cut")
    assert "not valid" in refusal("http://[")
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.2)
    assert "timed out" in refusal(f"{site}/stalled")


def test_a_wrong_address_is_not_tried_again(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download.time, "sleep", (waits := []).append)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert "refused" in refusal(f"http://127.0.0.1:{deaf.getsockname()[1]}/model")
    assert not waits
