"""Which instruction levels setup.py compiles for each platform, and what it changes in Cython's C."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("Cython")
ALL = ["baseline", "avx2", "avx512"]


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(Path(__file__).parents[2] / "setup.py"))


@pytest.mark.parametrize(
    ("target", "archflags", "avx2"),
    [
        ("linux-x86_64", "-arch arm64", ["-mavx2"]),
        ("linux-aarch64", "", None),
        ("win-amd64", "", ["/arch:AVX2"]),
        ("win-arm64", "", None),
        ("macosx-11.0-arm64", "", None),
        ("macosx-10.13-universal2", "-arch x86_64", ["-mavx2"]),
        ("macosx-10.13-universal2", "-arch arm64", None),
        ("macosx-10.13-universal2", "", ["-Xarch_x86_64", "-mavx2"]),
        ("macosx-11.0-arm64", "-arch arm64 -arch x86_64", ["-Xarch_x86_64", "-mavx2"]),
    ],
)
def test_levels(script, target, archflags, avx2):
    found = script["levels"](target, archflags)
    if avx2 is None:
        assert list(found) == ["baseline", "neon"]
    else:
        assert list(found) == (ALL[:2] if "-Xarch_x86_64" in avx2 else ALL)
        assert found["avx2"] == found["baseline"] + avx2
    assert all({"-ffp-contract=off", "/fp:precise"} & set(flags) for flags in found.values())


def test_cython_remembers_a_tracebacks_frames_by_their_file_too(script, tmp_path):
    (tmp_path / "fails.py").write_text("raise ValueError\n")
    subprocess.run([sys.executable, "-m", "cython", "-3", "fails.py"], cwd=tmp_path, check=True)
    text = script["mend_tracebacks"]((tmp_path / "fails.c").read_text("utf-8"))
    uses = re.findall(r"^ +.*__pyx_(find|insert)_code_object\((.*)\);", text, re.MULTILINE)
    assert {verb for verb, _ in uses} == {"find", "insert"}
    assert all("filename" in key for _, key in uses)


def test_modules_compile_side_by_side_under_any_front_end(script):
    """pip and uv make the command anew, which loses the options that `setup` gave it."""
    from setuptools import Distribution

    command = script["TranslateAndCompile"](Distribution())
    command.ensure_finalized()
    assert command.parallel == os.cpu_count()


def test_only_clang_is_made_to_inline(script):
    assert script["inlining"]("clang-19 -pthread", "linux") == script["inlining"]("cc", "darwin") != []
    assert script["inlining"]("gcc", "linux") == script["inlining"]("", "win32") == []
    assert script["room_to_inline"]("gcc", "linux") and not script["room_to_inline"]("cc", "darwin")


def test_a_universal_build_includes_no_intrinsics(script, tmp_path, monkeypatch):
    (tmp_path / "ftstore").symlink_to(Path(__file__).parents[2] / "ftstore")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FTSTORE_BUILD_LEVELS", "avx2")
    for archflags, lanes in [("", "baseline"), ("-arch x86_64", "avx2")]:
        modules = script["extensions"](script["levels"]("macosx-10.13-universal2", archflags))
        (loops,) = (module for module in modules if module.name.endswith("_api_loops_avx2"))
        text = Path(loops.sources[0]).read_text()
        assert re.findall(r"(?:lanes|wide)/(avx\w+|baseline)", text) == [lanes]


@pytest.fixture
def rooms(script, tmp_path, monkeypatch):
    """A function that writes a tiny package of kernels, and returns the module that joins them."""
    monkeypatch.chdir(tmp_path)

    def write(**texts):
        for room, text in texts.items():
            script["joining"].write(Path(f"ftstore/kernels/{room}/code.py"), f"import cython\n{text}\n")
        return script["joining"]

    return write


def test_a_facing_room_gets_only_the_signatures_and_types_that_it_imports(rooms):
    below = "Inner = cython.struct(a={})\nOuter = cython.struct(b=Inner)\nUnused = 1\ndef loop(c: Outer): {}"
    api = "from ftstore.kernels.base.code import loop"
    imports = rooms(api=api, base=below.format("int", "return 777")).imports_of("api")
    assert imports.functions == ["loop"]
    assert "Inner = " in imports.code and "Unused" not in imports.code and "return" not in imports.code
    # A new body leaves the facing room as it is, and a new layout needs every level compiled again.
    assert rooms(base=below.format("int", "return 8")).imports_of("api") == imports
    assert rooms(base=below.format("long", "return 8")).imports_of("api").fingerprint != imports.fingerprint


def test_a_name_that_two_modules_define_is_refused(rooms):
    imports = "from ftstore.kernels.base.code import a\nfrom ftstore.kernels.text.code import b"
    joining = rooms(api=imports, base="a = 1\nSIZE = 2", text="b = 1\nSIZE = 3")
    with pytest.raises(ValueError, match="SIZE is defined in both"):
        joining.loops_unit("api", joining.imports_of("api"), "baseline", "baseline")
