"""Compiles the Cython pure-Python modules. Everything else is in pyproject.toml."""

import os
import platform
import re
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

KERNELS, JOINED = Path("ftstore/kernels"), Path("build/joined")
# Each folder is compiled as one unit, with the modules that it imports, so that calls inline across them.
UNITS = {"reader": KERNELS, "building": KERNELS / "building"}
SIBLING_IMPORT = re.compile(r"^from (ftstore\.kernels[.\w]+) import (?:\([^)]*\)|.*)$", re.MULTILINE)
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
if FLAGS:
    FLAGS += ["-Wno-unused"]  # a unit uses only some of what it includes
FLAGS += os.environ.get("FTSTORE_BUILD_FLAGS", "").split()


def parts(modules: list[Path], ordered: list[Path]) -> list[Path]:
    """`modules`, each after those that it imports."""
    for module in modules:
        if module not in ordered and "import cython" in (text := module.read_text("utf-8")):
            parts([Path(name.replace(".", "/") + ".py") for name in SIBLING_IMPORT.findall(text)], ordered)
            ordered.append(module)
    return ordered


def write(path: Path, text: str) -> Path:
    """An unchanged file keeps its time, and so is not compiled again."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists() or path.read_text("utf-8") != text:
        path.write_text(text, "utf-8")
    return path


def kernel(unit: str, level: str) -> Extension:
    modules = parts(sorted(UNITS[unit].glob("*.py")), [])
    for module in modules:
        # Blank lines in place of the imports keep the line numbers true.
        text = SIBLING_IMPORT.sub(lambda match: "\n" * match[0].count("\n"), module.read_text("utf-8"))
        write(JOINED / module, text)
    joined = write(JOINED / f"_{unit}_{level}.pyx", "".join(f'include "{m.as_posix()}"\n' for m in modules))
    return extension(f"ftstore.kernels._{unit}_{level}", joined, LEVELS[level])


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


parsing = extension("ftstore.sources.parsing_kernels", Path("ftstore/sources/parsing_kernels.py"), [])
units = [kernel(unit, level) for unit in UNITS for level in LEVELS]
extensions = cythonize([*units, parsing], build_dir="build/c", compiler_directives=DIRECTIVES)
for source in (Path(compiled.sources[0]) for compiled in extensions):
    # A traceback must name the installed module, not its copy.
    write(source, source.read_text("utf-8").replace(f'"{JOINED.as_posix()}/ftstore/', '"ftstore/'))
setup(ext_modules=extensions, options={"build_ext": {"parallel": os.cpu_count()}})
