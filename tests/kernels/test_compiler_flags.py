"""Which instruction levels setup.py compiles for each platform."""

import runpy
from pathlib import Path

import pytest

pytest.importorskip("Cython")
ALL = ["baseline", "avx2", "avx512"]


@pytest.fixture(scope="module")
def levels():
    return runpy.run_path(str(Path(__file__).parents[2] / "setup.py"))["levels"]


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
def test_levels(levels, target, archflags, avx2):
    found = levels(target, archflags)
    assert list(found) == ALL[: 1 if not avx2 else 2 if "-Xarch_x86_64" in avx2 else 3]
    assert not avx2 or found["avx2"] == found["baseline"] + avx2
    assert all({"-ffp-contract=off", "/fp:precise"} & set(flags) for flags in found.values())
