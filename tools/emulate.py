"""Runs the suite's core as Windows under Wine, or as ARM Linux under QEMU, on Debian 12 for x86-64.

It also checks that the golden files give the same bits there as here. CONTRIBUTING.md lists what it needs.
Any further arguments go to pytest, in place of the core.
"""

import argparse
import os
import runpy
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

CHECKOUT = Path(__file__).resolve().parents[1]
FOLDER = Path.home() / ".cache/ftstore-emulate"
ARM_PACKAGES = (
    "python3.11-minimal libpython3.11-minimal libpython3.11-stdlib libpython3.11-dev libc6 zlib1g libexpat1 "
    "libffi8 libstdc++6 libgcc-s1 libssl3 libbz2-1.0 liblzma5 libsqlite3-0 libuuid1"
)


class Target(NamedTuple):
    python: list[str | Path]
    packages: Path
    compiler: list[str | Path]
    suffix: str  # of a compiled module
    levels: list[str]


def run(*command: str | Path, cwd: Path = CHECKOUT) -> None:
    subprocess.run(command, check=True, cwd=cwd, stdin=subprocess.DEVNULL)


def install(packages: Path, platform: str, version: str) -> None:
    wanted = ["--python-platform", platform, "--python-version", version, "--only-binary", ":all:"]
    run(
        "uv",
        "pip",
        "install",
        "-q",
        "--target",
        packages,
        *wanted,
        "-r",
        "pyproject.toml",
        "--extra",
        "test-core",
    )


def windows(folder: Path) -> Target:
    home, packages = folder / "python", folder / "python/Lib/site-packages"
    if not home.exists():
        run("micromamba", "create", "-qyp", home, "--platform", "win-64", "-c", "conda-forge", "python=3.12")
    (home / "DLLs/_wmi.pyd").unlink(missing_ok=True)  # Wine lacks what it calls, and Python can do without
    install(packages, "x86_64-pc-windows-msvc", "3.12")
    settings = [f"WINEPREFIX={folder / 'wine'}", f"WINEPATH={home / 'Library/bin'}", "WINEDEBUG=-all"]
    return Target(
        # numpy crashes on Wine's own C library.
        ["env", *settings, "WINEDLLOVERRIDES=ucrtbase=n", "wine", home / "python.exe"],
        packages,
        ["x86_64-w64-mingw32-gcc", "-DMS_WIN64=", f"-I{home / 'include'}", home / "python312.dll"],
        ".pyd",
        ["baseline"],  # MinGW does not align the stack for AVX
    )


def arm(folder: Path) -> Target:
    root, packages, python = folder / "root", folder / "root/usr/lib/python3/dist-packages", folder / "python"
    if not python.exists():
        (folder / "lists/partial").mkdir(parents=True, exist_ok=True)
        apt = ["apt-get", "-qq", "-oAPT::Architecture=arm64", "-oAPT::Architectures=arm64"]
        apt += [
            f"-oDir::State::Lists={folder / 'lists'}",
            f"-oDir::Cache={folder}",
            "-oDir::State::status=/dev/null",
        ]
        run(*apt, "update")
        run(*apt, "download", *ARM_PACKAGES.split(), cwd=folder)
        for package in folder.glob("*.deb"):
            run("dpkg", "-x", package, root)
        # Under this name, `sys.executable` is the script, so that tests can start more Pythons.
        emulated = ["qemu-aarch64-static", "-L", root, "-0", python, root / "usr/bin/python3.11"]
        line = shlex.join(map(str, ["env", f"PYTHONHOME={root / 'usr'}", *emulated]))
        python.write_text(f'#!/bin/sh\nexec {line} "$@"\n')
        python.chmod(0o755)
    install(packages, "aarch64-manylinux_2_36", "3.11")
    headers = [f"-I{root / 'usr/include/python3.11'}", "-idirafter", root / "usr/include"]
    compiler = ["aarch64-linux-gnu-gcc", "-fPIC", *headers]
    return Target([python], packages, compiler, ".so", ["baseline", "neon"])


TARGETS: dict[str, Callable[[Path], Target]] = {"windows": windows, "arm": arm}


def install_ftstore(target: Target) -> None:
    ignored = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(CHECKOUT / "ftstore", target.packages / "ftstore", ignore=ignored, dirs_exist_ok=True)
    os.chdir(CHECKOUT)
    os.environ["FTSTORE_BUILD_LEVELS"] = ",".join(target.levels)
    setup = runpy.run_path("setup.py")
    for module in setup["extensions"](setup["levels"]("linux-aarch64")):
        if module.name.endswith("watch_kernels") and target.suffix == ".pyd":
            continue  # Windows has no use for it
        source = setup["translate"](module)
        built = target.packages / (module.name.replace(".", "/") + target.suffix)
        if not built.exists() or built.stat().st_mtime < source.stat().st_mtime:
            flags = [
                *module.extra_compile_args,
                *(f"-D{name}={value}" for name, value in module.define_macros),
            ]
            compiler, *rest = target.compiler
            run(
                compiler,
                "-shared",
                source,
                *rest,
                f"-I{target.packages}/numpy/_core/include",
                *flags,
                "-o",
                built,
            )


def emulated(target: Target, *arguments: str) -> subprocess.CompletedProcess[str]:
    """Through pipes: under Wine, Python cannot start with its output in a file."""
    return subprocess.run(
        [*target.python, *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )


def _has_same_bits(target: Target, script: str, level: str, here: list[str]) -> bool:
    """This leaves the level chosen, so the tests run on the last."""
    os.environ["FTSTORE_KERNELS"] = level
    there = emulated(target, script)
    if there.returncode:
        sys.exit(there.stdout + there.stderr)
    different = sorted(set(here) - set(there.stdout.splitlines()))
    same = len(here) - len(different)
    print(
        f"{level}: {same} of {len(here)} golden answers have the same bits", *different, sep="\n", flush=True
    )
    return not different


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--folder", type=Path, default=FOLDER)
    args, tests = parser.parse_known_args()
    folder = args.folder.resolve() / args.target
    folder.mkdir(parents=True, exist_ok=True)
    target = TARGETS[args.target](folder)
    install_ftstore(target)

    script = "tools/golden_bits.py"
    here = subprocess.check_output([sys.executable, script], text=True).splitlines()
    # Python must find the emulated package, and not this checkout's.
    os.environ.pop("PYTHONPATH", None)
    os.environ["PYTHONSAFEPATH"] = "1"
    has_same_bits = [_has_same_bits(target, script, level, here) for level in target.levels]
    done = emulated(target, "-m", "pytest", "-q", "-p", "no:cacheprovider", *(tests or ["@tests/core.txt"]))
    print(done.stdout, done.stderr, sep="", end="")
    return done.returncode or not all(has_same_bits)


if __name__ == "__main__":
    sys.exit(main())
