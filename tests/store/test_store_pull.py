"""`ftstore store pull`, against a mirror on loopback that misbehaves to order."""

import gzip
import os
import threading
import time
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from gensim.test.utils import datapath
from store_samples import workspaces

import ftstore
from ftstore import Store
from ftstore.cli import main
from ftstore.io import download
from ftstore.store.workspace import Workspace

DE, FR = "/m/cc.de.300.bin.gz", "/m/cc.fr.300.bin.gz"
SOURCES = {DE: datapath("crime-and-punishment.bin"), FR: datapath("lee_fasttext_new.bin")}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        mirror = self.server
        fault = mirror.faults.pop(0) if mirror.faults else None
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        mirror.starts.append(start)
        data = mirror.files.get(self.path.partition("?")[0])
        if data is None or isinstance(fault, int):
            return self.send_error(fault or 404)
        if isinstance(fault, dict):
            self.send_response_only(429)
            for name, value in fault.items():
                self.send_header(name, value)
            return self.end_headers()
        tag = f'"{zlib.crc32(data)}"'
        if not mirror.ranges or self.headers.get("If-Range", tag) not in (
            tag,
            mirror.headers.get("Last-Modified"),
        ):
            start = 0
        if start >= len(data):
            return self.send_error(416)
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(data) - 1}/{len(data)}")
        for name, value in ({"ETag": tag, "Content-Length": len(data) - start} | mirror.headers).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data[start : start + 1000] if fault else data[start:])
        if fault == "stall":
            time.sleep(0.6)

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "PAUSES", (0, 0))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.faults, server.starts, server.ranges, server.headers = {}, [], [], True, {}
        for path, source in SOURCES.items():
            with open(source, "rb") as file:
                server.files[path] = gzip.compress(file.read(), 1)
        server.url = f"http://127.0.0.1:{server.server_port}/m/"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "store") as store:
        yield store


@pytest.fixture
def pull(mirror, store, capsys):
    def pull(*arguments, status=0, url=mirror.url):
        mirror.starts.clear()
        command = ["store", "pull", store.folder, "--base-url", url, "--codec", "float32", *arguments]
        assert main(command) == status
        out, err = capsys.readouterr()
        assert err.count("\n") == status
        return err if status else out

    return pull


def assert_holds(store, name, path):
    expected = ftstore.build(SOURCES[path], os.path.join(store.folder, "..", "direct.fts"), codec="float32")
    words = [*ftstore.open(expected.target), "unseenly"]
    np.testing.assert_array_equal(store[name][words], ftstore.open(expected.target)[words])
    assert not workspaces(store)


def test_languages_are_built_and_added_once(pull, mirror, store):
    assert pull("de", "fr", "de").startswith("de: ") and mirror.starts == [0, 0]
    assert_holds(store, "de", DE)
    assert_holds(store, "fr", FR)
    assert pull("de", "fr", "--threads", "1").count("already pulled") == 2 and not mirror.starts
    pull("de", "--force")
    assert mirror.starts == [0]
    pull("de", "--max-words", "7")
    assert len(store["de"]) == 7


def test_pulled_models_split_raw_text_unless_told_otherwise(pull, store):
    pull("fr")
    np.testing.assert_array_equal(
        store["fr"].embed(["the,said"]), store["fr"].embed(["the,said"], tokenizer="auto")
    )
    automatic = store["fr"].embed(["the,said"])
    pull("fr", "--tokenizer", "whitespace")
    assert not np.array_equal(store["fr"].embed(["the,said"]), automatic)


def test_drops_and_passing_errors_are_resumed(pull, mirror, store, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.4)
    mirror.faults = [503, "drop", 429, "drop", "stall", "drop"]
    pull("de")
    assert mirror.starts == [0, 0, 1000, 1000, 2000, 3000, 4000]
    assert_holds(store, "de", DE)


def interrupted(pull, mirror):
    mirror.faults = ["drop", 500, 500]
    assert "answered 500 Internal Server Error; run the command again to resume" in pull("de", status=1)


def test_a_later_run_resumes(pull, mirror, store):
    interrupted(pull, mirror)
    assert len(store) == 0
    pull("de")
    assert mirror.starts == [1000]
    assert_holds(store, "de", DE)


def test_a_file_that_has_changed_is_fetched_afresh(pull, mirror, store):
    interrupted(pull, mirror)
    mirror.files[DE] = mirror.files[FR]
    pull("de")
    assert_holds(store, "de", FR)


PAST, FUTURE = "Mon, 01 Jan 2001 00:00:00 GMT", "Fri, 01 Jan 2100 00:00:00 GMT"


@pytest.mark.parametrize(
    "headers",
    [
        {"ETag": None},
        {"ETag": 'W/"weak"'},
        {"ETag": 'W/"weak"', "Last-Modified": PAST},
        {"ETag": None, "Last-Modified": FUTURE},
        {"ETag": None, "Last-Modified": "yesterday"},
    ],
)
def test_versions_that_cannot_be_told_apart_are_never_spliced(mirror, tmp_path, headers):
    mirror.headers, mirror.files[DE], mirror.faults = headers, b"1" * 3000, ["drop", 404]
    url, path = f"{mirror.url}cc.de.300.bin.gz", tmp_path / "file"
    with pytest.raises(ftstore.SourceError, match=r"404 Not Found$"):
        download.download(url, str(path))
    mirror.files[DE] = b"2" * 3000
    download.download(url, str(path))
    assert path.read_bytes() == b"2" * 3000


def test_an_old_date_is_proof_enough(mirror, tmp_path):
    mirror.headers, mirror.faults = {"ETag": None, "Last-Modified": PAST}, ["drop"]
    download.download(f"{mirror.url}cc.de.300.bin.gz", str(tmp_path / "file"))
    assert mirror.starts == [0, 1000] and (tmp_path / "file").read_bytes() == mirror.files[DE]


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"Retry-After": "7"}, 7),
        ({"Retry-After": "Mon, 01 Jan 2001 00:02:00 GMT", "Date": PAST}, 120),
        ({"Retry-After": PAST}, 0),
        ({"Retry-After": "soon"}, 0),
    ],
)
def test_a_server_is_given_the_time_that_it_asks_for(mirror, tmp_path, monkeypatch, headers, wait):
    mirror.faults, waits = [headers], []
    monkeypatch.setattr(download.time, "sleep", waits.append)
    download.download(f"{mirror.url}cc.de.300.bin.gz", str(tmp_path / "file"))
    assert waits == [wait]


def test_a_wait_of_a_day_is_an_error(pull, mirror):
    mirror.faults = [{"Retry-After": "86400"}]
    assert "asks for a wait of 86,400 seconds" in pull("de", status=1) and len(mirror.starts) == 1


def test_a_server_without_ranges(pull, mirror, store):
    mirror.ranges, mirror.faults = False, ["drop"] * 50
    assert "closed the connection" in pull("de", status=1) and len(mirror.starts) == 3
    mirror.faults = ["drop"]
    pull("de")
    assert_holds(store, "de", DE)


@pytest.mark.parametrize("headers", [{"Content-Length": None}, {"Content-Encoding": "gzip"}])
def test_servers_with_odd_headers(pull, mirror, store, headers):
    mirror.headers = headers
    pull("de")
    assert_holds(store, "de", DE)


def test_a_missing_language_fails_at_once_and_keeps_those_before_it(pull, mirror, store):
    assert "cc.xx.300.bin.gz: cannot download: the server answered 404" in pull("de", "xx", status=1)
    assert len(mirror.starts) == 2
    assert_holds(store, "de", DE)


def test_a_build_from_a_url_resumes_and_waits_as_asked(mirror, tmp_path, monkeypatch):
    mirror.faults += ["cut", {"Retry-After": "7"}, "cut"]
    monkeypatch.setattr(download.time, "sleep", (waits := []).append)
    (folder := tmp_path / "built").mkdir()
    ftstore.build(f"{mirror.url}cc.de.300.bin.gz", folder / "url.fts", codec="float32")
    assert (mirror.starts, waits) == ([0, 1000, 1000, 2000], [0, 7, 0])
    assert [path.name for path in folder.iterdir()] == ["url.fts"]
    assert (ftstore.open(folder / "url.fts")["и"] == ftstore.open(SOURCES[DE])["и"]).all()


def test_a_bad_download_is_named_by_its_url_and_deleted(pull, mirror, store):
    for data, cause in [(b"<html>Sign in", "web page"), (mirror.files[DE][:-200], "ends early")]:
        mirror.files[DE] = data
        error = pull("de", status=1)
        assert error.startswith(f"ftstore: {mirror.url}cc.de.300.bin.gz: ") and cause in error
        assert not workspaces(store) and len(store) == 0


def test_a_failed_build_keeps_the_download(pull, mirror, store):
    pull("de", "--size", "100", status=1)
    pull("de")
    assert mirror.starts == [len(mirror.files[DE]) - 1]
    assert_holds(store, "de", DE)


def test_gc_takes_an_abandoned_download(pull, mirror, store):
    interrupted(pull, mirror)
    assert store.gc(older_than=3600).files == 0
    assert store.gc().size > 1000 and not workspaces(store)


def test_an_endless_file_is_refused(pull, mirror):
    mirror.headers = {"Content-Length": 10**12}
    assert "more than the limit" in pull("de", status=1) and len(mirror.starts) == 1


def test_secrets_in_the_url_are_neither_shown_nor_stored(pull, mirror, store):
    url = mirror.url.replace("//", "//user:hunter2@") + "?token=hunter2"
    assert "hunter2" not in pull("de", url=url) + pull("xx", url=url, status=1) + repr(store.entries())


def test_what_can_be_refused_is_refused_before_any_request(pull, mirror, store):
    pull("fr")
    store.set_words("fr", {"x": store["fr"]["the"]})
    busy = Workspace(store.folder, "pull-it")
    for arguments, cause in [
        (["de", "../x"], "language codes"),
        (["de", "--size", "big"], "size must be"),
        (["de", "--corpus", "absent.txt"], "no such file"),
        (["de", "fr", "--force"], "has own words"),
        (["it"], "another writer"),
    ]:
        assert cause in pull(*arguments, status=1) and not mirror.starts
    busy.release()
    for url in ("", "mirror/folder", "http://"):
        assert "base URL" in pull("de", url=url, status=1)
    pull("fr", "--force", "--own-words", "keep")
    assert "x" in store["fr"]
