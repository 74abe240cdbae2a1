"""Compiles the Cython pure-Python modules. Everything else is in pyproject.toml."""

import os
import platform
import re
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

KERNELS = Path("ftstore/kernels")
# In dependency order. They are joined into one unit so that the compiler can inline across them.
PARTS = ["arith", "rows", "words", "buckets", "compose", "characters", "tokens", "spelling", "pieces", "sums"]
PARTS += ["sentences", "heap", "classify", "scan", "sketch"]
PARTS += ["binding", "call", "core", "reader", "searcher", "fitting"]
SIBLING_IMPORT = re.compile(r"^from ftstore\.kernels\.\w+ import (\([^)]*\)|.*)$", re.MULTILINE)
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
    "infer_types": True,
}

# No fused multiply-add and no fast-math: every CPU then gives the same bits.
FLAGS = [] if os.name == "nt" else ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-wrapv"]
LEVELS: dict[str, list[str]] = {"baseline": []}
if os.name != "nt" and platform.machine() == "x86_64" and "ARCHFLAGS" not in os.environ:
    LEVELS["avx2"] = ["-mavx2"]
    LEVELS["avx512"] = ["-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]
if wanted := os.environ.get("FTSTORE_BUILD_LEVELS"):  # one level compiles in a third of the time
    LEVELS = {level: LEVELS[level] for level in wanted.split(",")}


def kernel(level: str) -> Extension:
    text = "\n".join(SIBLING_IMPORT.sub("", (KERNELS / f"{part}.py").read_text("utf-8")) for part in PARTS)
    joined = Path("build/joined") / f"_{level}.py"
    joined.parent.mkdir(parents=True, exist_ok=True)
    if not joined.exists() or joined.read_text("utf-8") != text:
        joined.write_text(text, "utf-8")
    return extension(f"ftstore.kernels._{level}", joined, LEVELS[level])


def extension(name: str, source: Path, flags: list[str]) -> Extension:
    return Extension(
        name,
        [source.as_posix()],
        include_dirs=[numpy.get_include()],
        define_macros=[
            ("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"),
            ("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION"),
        ],
        extra_compile_args=FLAGS + flags,
    )


scanning = extension("ftstore.sources.scanning", Path("ftstore/sources/scanning.py"), [])
setup(
    ext_modules=cythonize(
        [*map(kernel, LEVELS), scanning], build_dir="build/c", compiler_directives=DIRECTIVES
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
