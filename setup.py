"""Compiles the Cython pure-Python modules. Everything else is in pyproject.toml."""

import os
import re
import sys
import sysconfig
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

KERNELS, JOINED = Path("ftstore/kernels"), Path("build/joined")
# Each folder is compiled as one unit, with the modules that it imports, so that calls inline across them.
UNITS = {"reader": KERNELS / "api", "building": KERNELS / "building"}
LANES, WIDE = "ftstore.kernels.base.lanes", "ftstore.kernels.base.wide"  # each level has its own
# These gain nothing from wider instructions, and are compiled once, each by itself.
LONE_MODULES = ["ftstore.sources.parsing_kernels", "ftstore.io.number_kernels"]
if sys.platform != "win32":
    LONE_MODULES.append("ftstore.system.watch_kernels")
SIBLING_IMPORT = re.compile(r"^from (ftstore\.kernels[.\w]+) import (?:\([^)]*\)|.*)$", re.MULTILINE)
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
    "infer_types": True,
    "freethreading_compatible": True,
}

# No fused multiply-add and no fast-math: every CPU then gives the same bits. A unit uses only some of what
# it includes. MSVC has not fused under /fp:precise since its 2022 release.
FLAGS = {
    "gcc": ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-wrapv", "-Wno-unused"],
    "msvc": ["/O2", "/fp:precise", "/utf-8"],
}
MAC_STAT_NAMES = [("st_mtim", "st_mtimespec"), ("st_ctim", "st_ctimespec")]
AVX512_PARTS = ("f", "bw", "dq", "vl", "vbmi", "vnni", "vpopcntdq")  # from Ice Lake and Zen 4 on
X86_LEVELS = {
    "gcc": {"avx2": ["-mavx2"], "avx512": [f"-mavx512{part}" for part in AVX512_PARTS]},
    "msvc": {"avx2": ["/arch:AVX2"], "avx512": ["/arch:AVX512"]},
}


def levels(target: str, archflags: str = "") -> dict[str, list[str]]:
    """Each instruction level's flags, for a platform as `sysconfig` names it."""
    compiler = "msvc" if target.startswith("win") else "gcc"
    machines = set(target.rpartition("-")[2].replace("universal2", "x86_64 arm64").split())
    if target.startswith("macosx"):
        machines = set(re.findall(r"-arch\s+(\S+)", archflags)) or machines
    found = {"baseline": FLAGS[compiler]}
    if machines & {"x86_64", "amd64"}:
        for level, flags in X86_LEVELS[compiler].items():
            if len(machines) > 1:  # the ARM half of a universal build would refuse them
                flags = [word for flag in flags for word in ("-Xarch_x86_64", flag)]
            if len(machines) == 1 or level != "avx512":  # nor could it include that level's intrinsics
                found[level] = FLAGS[compiler] + flags
    return found


def parts(modules: list[Path], stand_ins: dict[str, str], ordered: list[Path]) -> list[Path]:
    """`modules`, each after those that it imports. `stand_ins` has the modules that serve for others."""
    for module in modules:
        if module not in ordered and "import cython" in (text := module.read_text("utf-8")):
            names = [stand_ins.get(name, name) for name in SIBLING_IMPORT.findall(text)]
            parts([Path(name.replace(".", "/") + ".py") for name in names], stand_ins, ordered)
            ordered.append(module)
    return ordered


def write(path: Path, text: str) -> Path:
    """An unchanged file keeps its time, and so is not compiled again."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists() or path.read_text("utf-8") != text:
        path.write_text(text, "utf-8")
    return path


def kernel(unit: str, level: str, flags: list[str]) -> Extension:
    # The ARM half of a universal build could not include any intrinsics.
    lanes = "baseline" if "-Xarch_x86_64" in flags else level
    wide = level if level == "avx512" else "absent"
    stand_ins = {LANES: f"{LANES}.{lanes}", WIDE: f"{WIDE}.{wide}"}
    modules = parts(sorted(UNITS[unit].glob("*.py")), stand_ins, [])
    for module in modules:
        # Blank lines in place of the imports keep the line numbers true.
        text = SIBLING_IMPORT.sub(lambda match: "\n" * match[0].count("\n"), module.read_text("utf-8"))
        write(JOINED / module, text)
    joined = write(JOINED / f"_{unit}_{level}.pyx", "".join(f'include "{m.as_posix()}"\n' for m in modules))
    return extension(f"ftstore.kernels._{unit}_{level}", joined, flags)


def inlining(compiler: str, platform: str) -> list[tuple[str, str]]:
    """Kernels pass constants to an inline function to get a loop for each. Clang must be told to."""
    is_clang = "clang" in compiler or platform == "darwin"
    return [("CYTHON_INLINE", "__inline__ __attribute__((always_inline, unused))")] if is_clang else []


def extension(name: str, source: Path, flags: list[str]) -> Extension:
    return Extension(
        name,
        [source.as_posix()],
        include_dirs=[numpy.get_include()],
        define_macros=[
            ("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"),
            ("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION"),
            *(MAC_STAT_NAMES if sys.platform == "darwin" else []),
            *inlining(os.environ.get("CC") or sysconfig.get_config_var("CC") or "", sys.platform),
        ],
        extra_compile_args=flags + os.environ.get("FTSTORE_BUILD_FLAGS", "").split(),
    )


def mend_tracebacks(text: str) -> str:
    """Cython's C, with two changes. A test notices if a new Cython words it otherwise."""
    # A traceback must name the installed module, not its copy.
    text = text.replace(f'"{JOINED.as_posix()}/ftstore/', '"ftstore/')
    # Cython remembers a traceback's frames by line alone, and a unit has the same line in many files.
    return text.replace("c_line ? -c_line : py_line", "py_line + 4096 * (int) ((size_t) filename & 0x7FFFF)")


def extensions(flags: dict[str, list[str]]) -> list[Extension]:
    """Every module, translated to C."""
    # One level compiles in a third of the time.
    wanted = (os.environ.get("FTSTORE_BUILD_LEVELS") or ",".join(flags)).split(",")
    units = [kernel(unit, level, flags[level]) for unit in UNITS for level in wanted]
    units += [
        extension(name, Path(name.replace(".", "/") + ".py"), flags["baseline"]) for name in LONE_MODULES
    ]
    translated = cythonize(units, build_dir="build/c", compiler_directives=DIRECTIVES)
    for source in (Path(module.sources[0]) for module in translated):
        write(source, mend_tracebacks(source.read_text("utf-8")))
    return translated


if __name__ == "__main__":
    setup(
        ext_modules=extensions(levels(sysconfig.get_platform(), os.environ.get("ARCHFLAGS", ""))),
        options={"build_ext": {"parallel": os.cpu_count()}},
    )
