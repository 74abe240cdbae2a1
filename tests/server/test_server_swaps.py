"""Which version is served as files, stores and folders change under a running server."""

import asyncio
import os
import resource
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import ftstore
from ftstore.cli import main
from ftstore.server import roster
from ftstore.server.store_roster import StoreRoster

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and prlimit")


def build_constant(path, value):
    ftstore.build((["a", "b"], np.full((2, 3), value, np.float32)), path, codec="float32")
    return path


def value_of(client, model):
    response = client.post("/v1/vectors", json={"model": model, "words": ["a", "b"]})
    if response.status_code != 200:
        return response.status_code
    (value,) = {number for item in response.json()["data"] for number in item["vector"]}
    return value


def test_a_store_is_followed_through_swaps_under_load(serve, tmp_path):
    versions = {value: build_constant(tmp_path / f"{value}.fts", value) for value in (1, 2)}
    with ftstore.Store(tmp_path / "store") as store, ThreadPoolExecutor(2) as pool:
        client = serve(tmp_path / "store").client
        assert value_of(client, "m") == 404
        store.add("m", versions[1])
        load = [pool.submit(value_of, client, "m") for _ in range(200)]
        for value in (2, 1) * 4:
            store.add("m", versions[value])
            assert value_of(client, "m") == value
        assert {future.result() for future in load} <= {1, 2}
        store.remove("m")
        assert value_of(client, "m") == 404


def test_a_step_up_from_a_link_leads_where_the_system_takes_it(serve, tmp_path):
    (tmp_path / "releases/new").mkdir(parents=True)
    (tmp_path / "current").symlink_to("releases/new")
    build_constant(tmp_path / "m.fts", 1)
    meant = build_constant(tmp_path / "releases/m.fts", 2)
    client = serve(f"{tmp_path}/current/../m.fts").client
    assert value_of(client, "m") == 2
    assert ftstore.open(f"{tmp_path}/current/../m.fts").path == str(meant)
    assert ftstore.open(f"/..{meant}").path == str(meant)
    (tmp_path / "current").unlink()
    (tmp_path / "current").symlink_to("releases")
    assert value_of(client, "m") == 1


def test_a_file_is_followed_and_a_bad_one_is_passed_over(serve, tmp_path):
    running = serve(build_constant(tmp_path / "m.fts", 1), "--name", "mine")
    assert value_of(running.client, "mine") == 1
    build_constant(tmp_path / "m.fts", 2)
    assert value_of(running.client, "mine") == 2
    described = running.client.get("/v1/models/mine").json()
    assert (described["words"], described["content_hash"]) == (2, ftstore.open(tmp_path / "m.fts").digest)
    shutil.move(shutil.copy(__file__, tmp_path / "junk"), tmp_path / "m.fts")
    assert value_of(running.client, "mine") == 2
    assert "still serving the previous version" in running.process.stderr.readline()


def damage(path, value):
    """Zero a vector, and leave the header whole."""
    path = Path(path)
    path.chmod(0o644)
    with path.open("r+b") as file:
        file.seek(file.read().index(np.full(3, value, np.float32).tobytes()))
        file.write(bytes(12))
    return path


class Place:
    """A served file or store, in which the model "m" starts with the value 1."""

    def __init__(self, kind, folder):
        self.kind, self.folder = kind, folder
        self.served = folder / "m.fts" if kind == "file" else folder
        folder.mkdir()
        self.put(1)

    def put(self, value):
        if self.kind == "file":
            return build_constant(self.served, value)
        with ftstore.Store(self.folder) as store:
            store.add("m", build_constant(self.folder.parent / "source.fts", value))
            return Path(store.files("m")[0])


@pytest.fixture(params=["file", "store"])
def place(request, tmp_path):
    return Place(request.param, tmp_path / "live")


def test_a_damaged_version_is_passed_over_until_it_is_mended(serve, place, tmp_path):
    running = serve(place.served)
    assert value_of(running.client, "m") == 1
    first = running.client.get("/v1/models/m").json()["content_hash"]
    damaged = damage(place.put(2), 2)
    assert [value_of(running.client, "m") for _ in range(2)] == [1, 1]
    assert running.client.get("/v1/models/m").json()["content_hash"] == first
    os.replace(build_constant(tmp_path / "sound.fts", 2), damaged)
    assert value_of(running.client, "m") == 2
    running.process.kill()
    (line,) = running.process.stderr.readlines()
    assert "checksum" in line and "still serving the previous version" in line


def test_a_model_that_is_damaged_from_the_start_is_never_served(serve, tmp_path, capsys):
    path = damage(Place("store", tmp_path / "live").put(2), 2)
    assert value_of(serve(tmp_path / "live").client, "m") == 500
    assert main(["serve", str(path), "--port", "0"]) == 1
    assert "checksum" in capsys.readouterr().err


def test_a_file_that_is_overwritten_in_place(serve, place, tmp_path):
    path, client = place.put(2), serve(place.served).client
    sound = path.read_bytes()
    assert value_of(client, "m") == 2
    for spoil in (lambda: damage(path, 2), lambda: path.write_bytes(b"")):
        spoil()
        assert [value_of(client, "m") for _ in range(2)] == [500, 500]
        path.write_bytes(sound)
        assert value_of(client, "m") == 2
    if place.kind == "file":
        shutil.copyfile(build_constant(tmp_path / "other.fts", 3), path)
        assert value_of(client, "m") == 3


def test_a_store_that_is_emptied_and_copied_over_under_load(serve, tmp_path):
    live, other = Place("store", tmp_path / "live"), Place("store", tmp_path / "other")
    shutil.copytree(live.folder, tmp_path / "first")
    other.put(2)
    client = serve(live.folder).client
    assert value_of(client, "m") == 1
    os.truncate(live.folder / "catalog.mdb", 0)
    assert value_of(client, "m") == 1 and client.get("/v1/models").status_code == 500
    with ThreadPoolExecutor(2) as pool:
        load = [pool.submit(value_of, client, "m") for _ in range(100)]
        for folder, value in [("other", 2), ("first", 1)] * 4:
            for path in live.folder.iterdir():
                path.chmod(0o644)
            shutil.copytree(tmp_path / folder, live.folder, dirs_exist_ok=True)
            assert value_of(client, "m") == value
        assert {future.result() for future in load} <= {1, 2, 500}


def test_a_passing_read_error_heals_though_no_file_changes(place, monkeypatch):
    verify = roster._verify

    def failing(served, sound):
        served.files[0].guard.watch.fail()
        verify(served, sound)

    async def requests():
        models = StoreRoster(place.served) if place.kind == "store" else roster.FileRoster(place.served)
        first = await models.find("m")
        monkeypatch.setattr(roster, "_verify", failing)
        with pytest.raises(ftstore.FormatError, match="could not be read"):
            await models.find("m", failed=first)
        monkeypatch.undo()
        assert (await models.find("m")).model["a"][0] == 1

    asyncio.run(requests())


@linux_only
def test_a_swap_is_tried_again_once_there_are_descriptors(serve, place):
    running = serve(place.served)
    assert value_of(running.client, "m") == 1
    limits = resource.prlimit(running.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(running.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    place.put(2)
    assert value_of(running.client, "m") == 1
    resource.prlimit(running.process.pid, resource.RLIMIT_NOFILE, limits)
    assert value_of(running.client, "m") == 2


@pytest.mark.parametrize("by_link", [False, True])
def test_a_folder_that_takes_the_place_of_another_is_followed(serve, place, tmp_path, by_link):
    if by_link:
        place.folder.symlink_to(place.folder.rename(tmp_path / "first"))
    client = serve(place.served).client
    assert value_of(client, "m") == 1
    for value, served in [(2, 2), (3, 2), (4, 4)]:
        path = Place(place.kind, new := tmp_path / f"new{value}").put(value)
        if value != served:
            damage(path, value)
        before = value_of(client, None)
        place.folder.rename(tmp_path / f"old{value}")
        assert value_of(client, None) == before
        place.folder.symlink_to(new) if by_link else new.rename(place.folder)
        assert value_of(client, "m") == served


@linux_only
def test_a_removed_model_is_unmapped_though_nobody_asks_for_it(serve, tmp_path):
    path = Place("store", tmp_path / "live").put(2)
    running = serve(tmp_path / "live")
    maps = Path(f"/proc/{running.process.pid}/maps")
    assert value_of(running.client, "m") == 2 and path.name in maps.read_text()
    with ftstore.Store(tmp_path / "live") as store:
        store.remove("m")
    running.client.get("/v1/models")
    deadline = time.monotonic() + 10
    while path.name in maps.read_text():
        assert time.monotonic() < deadline
        time.sleep(0.01)
