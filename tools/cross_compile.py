"""Compiles every kernel for systems that CI cannot run, with the Clang and the C headers of `ziglang`.

It links nothing, and borrows this Python's headers, so it finds errors in our code and no more.
"""

import os
import runpy
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
# Zig's name for each system, and Python's. Zig picks instructions by its own flag.
TARGETS = {"aarch64-macos": "darwin", "aarch64-linux-musl": "linux"}
NEON_CPU = "-mcpu=generic+v8_2a+dotprod"
STRICT = [
    "-O0",
    "-g0",
    "-fno-sanitize=undefined",
    "-Wno-everything",
    "-Werror=incompatible-pointer-types",
    "-Werror=implicit-function-declaration",
]


def main() -> int:
    os.chdir(CHECKOUT)
    os.environ["FTSTORE_BUILD_LEVELS"] = "neon"
    setup = runpy.run_path("setup.py")
    modules = setup["extensions"](setup["levels"]("linux-aarch64"))

    def compiles(number: int) -> bool:
        module = modules[number]
        source = setup["translate"](module)
        folders = [sysconfig.get_path("include"), *module.include_dirs]
        for target, platform in TARGETS.items():
            macros = [*module.define_macros, *setup["inlining"]("clang", platform)]
            macros += setup["MAC_STAT_NAMES"] if platform == "darwin" else []
            command = [sys.executable, "-m", "ziglang", "cc", "-target", target, NEON_CPU, *STRICT]
            command += [f"-I{folder}" for folder in folders] + [f"-D{name}={value}" for name, value in macros]
            command += ["-idirafter", scratch]
            if subprocess.run([*command, "-c", source, "-o", Path(scratch, f"{number}.o")]).returncode:
                print(f"{module.name} does not compile for {target}")
                return False
        return True

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        # numpy's headers were made for Linux, and ask for this one by its name there.
        Path(scratch, "endian.h").write_text("#include <machine/endian.h>\n")
        compiled = sum(pool.map(compiles, range(len(modules))))
    print(f"{compiled} of {len(modules)} modules compile for {' and '.join(TARGETS)}")
    return compiled < len(modules)


if __name__ == "__main__":
    sys.exit(main())
