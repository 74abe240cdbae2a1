"""Compiles the Cython pure-Python modules. Everything else is in pyproject.toml."""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

sys.path.insert(0, str(Path(__file__).parent / "tools"))
import joining

TRANSLATED = Path("build/c")
COMPILER = os.environ.get("CC") or sysconfig.get_config_var("CC") or ""
# These gain nothing from wider instructions, and are compiled once, each by itself.
LONE_MODULES = [
    "ftstore.sources.parsing_kernels",
    "ftstore.io.number_kernels",
    "ftstore.system.paging_kernels",
]
if sys.platform != "win32":
    LONE_MODULES.append("ftstore.system.watch_kernels")
# The `cython` command. Nearly all that it makes lives to its end, so collecting cycles would only take time.
CYTHON = "import gc; gc.disable(); from Cython.Compiler import Main; Main.setuptools_main(); gc.freeze()"
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
    "infer_types": True,
    "freethreading_compatible": True,
    "emit_code_comments": False,
}

# No fused multiply-add and no fast-math: every CPU then gives the same bits. A unit uses only some of what
# it includes. MSVC has not fused under /fp:precise since its 2022 release.
FLAGS = {
    "gcc": ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-wrapv", "-Wno-unused"],
    "msvc": ["/O2", "/fp:precise", "/utf-8"],
}
# What faces Python has no hot loops, and compiles far sooner so. -O1 would slow a short call to `api/`.
CHEAPER_FLAGS = {"api": {"-O3": "-O2"}, "building": {"-O3": "-O1"}}
MAC_STAT_NAMES = [("st_mtim", "st_mtimespec"), ("st_ctim", "st_ctimespec")]
AVX512_PARTS = ("f", "bw", "dq", "vl", "vbmi", "vnni", "vpopcntdq")  # from Ice Lake and Zen 4 on
X86_LEVELS = {
    "gcc": {"avx2": ["-mavx2"], "avx512": [f"-mavx512{part}" for part in AVX512_PARTS]},
    "msvc": {"avx2": ["/arch:AVX2"], "avx512": ["/arch:AVX512"]},
}
NEON_FLAGS = {"gcc": ["-march=armv8.2-a+dotprod"], "msvc": []}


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
    elif machines & {"aarch64", "arm64"}:
        found["neon"] = FLAGS[compiler] + NEON_FLAGS[compiler]
    return found


def inlining(compiler: str, platform: str) -> list[tuple[str, str]]:
    """Kernels pass constants to an inline function to get a loop for each. Clang must be told to."""
    is_clang = "clang" in compiler or platform == "darwin"
    return [("CYTHON_INLINE", "__inline__ __attribute__((always_inline, unused))")] if is_clang else []


def room_to_inline(compiler: str, platform: str) -> list[str]:
    """GCC stops inlining once a unit has grown by 40%, and then an edit anywhere can slow a hot loop."""
    is_gcc = platform != "win32" and not inlining(compiler, platform)
    return ["--param=inline-unit-growth=200"] if is_gcc else []


def extension(name: str, unit: joining.Unit, flags: list[str]) -> Extension:
    return Extension(
        name,
        [unit.source.as_posix()],
        depends=[path.as_posix() for path in unit.included],
        include_dirs=[numpy.get_include()],
        define_macros=[
            ("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"),
            ("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION"),
            *(MAC_STAT_NAMES if sys.platform == "darwin" else []),
            *inlining(COMPILER, sys.platform),
        ],
        extra_compile_args=flags + os.environ.get("FTSTORE_BUILD_FLAGS", "").split(),
    )


def mend_tracebacks(text: str) -> str:
    """Cython's C, with two changes. A test notices if a new Cython words it otherwise."""
    # A traceback must name the installed module, not its copy.
    text = text.replace(f'"{joining.JOINED.as_posix()}/ftstore/', '"ftstore/')
    # Cython remembers a traceback's frames by line alone, and a unit has the same line in many files.
    return text.replace("c_line ? -c_line : py_line", "py_line + 4096 * (int) ((size_t) filename & 0x7FFFF)")


def translate(module: Extension) -> Path:
    """The module as C. Each translation has a process of its own, so that they run side by side."""
    translated = TRANSLATED / f"{module.name}.cython.c"
    inputs = [*module.sources, *module.depends, *Path("ftstore").rglob("*.pxd"), __file__]
    if not translated.exists() or os.path.getmtime(translated) < max(map(os.path.getmtime, inputs)):
        TRANSLATED.mkdir(parents=True, exist_ok=True)
        directives = ",".join(f"{name}={value}" for name, value in DIRECTIVES.items())
        options = ["-I.", "-X", directives, "--module-name", module.name, "-o", translated]
        if subprocess.run([sys.executable, "-c", CYTHON, *options, *module.sources]).returncode:
            raise CompileError(f"Cython could not translate {module.name}")
    return joining.write(TRANSLATED / f"{module.name}.c", mend_tracebacks(translated.read_text("utf-8")))


def kernels_of(room: str, flags: dict[str, list[str]]) -> list[Extension]:
    """A room that faces Python, and its loops for each level."""
    imports = joining.imports_of(room)
    cheaper = [CHEAPER_FLAGS[room].get(flag, flag) for flag in flags["baseline"]]
    modules = [extension(f"ftstore.kernels._{room}", joining.facing_unit(room, imports), cheaper)]
    for level in (os.environ.get("FTSTORE_BUILD_LEVELS") or ",".join(flags)).split(","):
        # The ARM half of a universal build could not include any intrinsics.
        lanes = "baseline" if "-Xarch_x86_64" in flags[level] else level
        unit = joining.loops_unit(room, imports, level, lanes)
        level_flags = flags[level] + room_to_inline(COMPILER, sys.platform)
        modules.append(extension(f"ftstore.kernels._{room}_loops_{level}", unit, level_flags))
    return modules


def extensions(flags: dict[str, list[str]]) -> list[Extension]:
    """Every module. The slowest to compile come first, so that all cores finish together."""
    modules = kernels_of("api", flags) + kernels_of("building", flags)
    for name in LONE_MODULES:
        modules.append(extension(name, joining.Unit(joining.path_of(name), []), flags["baseline"]))
    return modules


class TranslateAndCompile(build_ext):
    """setuptools gives each core one module at a time, so one is translated while another is compiled."""

    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def build_extension(self, module: Extension) -> None:
        module.sources, module.depends = [translate(module).as_posix()], []
        super().build_extension(module)


if __name__ == "__main__":
    setup(
        ext_modules=extensions(levels(sysconfig.get_platform(), os.environ.get("ARCHFLAGS", ""))),
        cmdclass={"build_ext": TranslateAndCompile},
    )
