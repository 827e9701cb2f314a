"""Builds the core once for each instruction set and precision, from one Cython source."""

import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

SOURCES, GENERATED = Path("csrc"), Path("build/generated")
HEADERS = ["csrc", "csrc/simd"]
# Contraction stays off so that every code path rounds alike; the kernels ask for FMA by name.
GNU_FLAGS = ["-O3", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off"]
X86 = "defined(__x86_64__) || defined(_M_X64)"
ARM = "defined(__aarch64__) || defined(_M_ARM64)"


class InstructionSet(NamedTuple):
    target: str  # true in the preprocessor where the compiler aims at a CPU that may have it
    gnu_flags: list[str]
    msvc_flags: list[str]


INSTRUCTION_SETS = {
    "baseline": InstructionSet("1", [], []),
    "avx2": InstructionSet(X86, ["-mavx2", "-mfma"], ["/arch:AVX2"]),
    "avx512": InstructionSet(X86, ["-mavx512f", "-mfma"], ["/arch:AVX512"]),
    "neon": InstructionSet(ARM, [], []),
}
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "auto_pickle": False,
}


def write_if_changed(path: Path, text: str) -> str:
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists() or path.read_text() != text:
        path.write_text(text)
    return path.as_posix()


def cythonized(name: str, source: str) -> Extension:
    extension = Extension(name, [f"csrc/{source}"], include_dirs=[*HEADERS, numpy.get_include()])
    result: Extension = cythonize(
        [extension], build_dir=str(GENERATED), compiler_directives=DIRECTIVES
    )[0]
    return result


def cores() -> list[Extension]:
    core = cythonized("pynn.backends.cpu._core", "core.pyx")
    extensions = []
    for isa, instructions in INSTRUCTION_SETS.items():
        for bits in (32, 64):
            name = f"_core_{isa}_{bits}"
            # A universal Mac binary compiles each file for both families; one half stays empty.
            wrapper = (
                f"#if {instructions.target}\n#define ISA_{isa.upper()}\n#define REAL_BITS {bits}\n"
                f'#define PyInit__core PyInit_{name}\n#include "csrc/core.c"\n#endif\n'
            )
            extension = Extension(
                f"pynn.backends.cpu.{name}",
                [write_if_changed(GENERATED / f"{name}.c", wrapper)],
                depends=[*map(str, core.sources), *map(str, SOURCES.rglob("*.h"))],
                include_dirs=core.include_dirs,
            )
            extensions.append(extension)
    return extensions


def instructions_of(extension: Extension) -> InstructionSet | None:
    return INSTRUCTION_SETS.get(extension.name.partition("._core_")[2].partition("_")[0])


class BuildForTarget(build_ext):
    """Asks the compiler, never the host, for its CPU families and for OpenMP."""

    def build_extensions(self) -> None:
        msvc = self.compiler.compiler_type == "msvc"
        # Asked in the negative, since a universal build fails if either half does.
        families = [each for each in (X86, ARM) if not self.accepts(f"#if {each}\n#error\n#endif")]
        self.extensions = [
            extension
            for extension in self.extensions
            if not (needs := instructions_of(extension)) or needs.target in ("1", *families)
        ]
        compile_flags, link_flags = self.openmp_flags(msvc)
        for extension in self.extensions:
            flags = ["/O2"] if msvc else [*GNU_FLAGS, *([] if self.debug else ["-g0"])]
            if instructions := instructions_of(extension):
                for flag in instructions.msvc_flags if msvc else instructions.gnu_flags:
                    flags += ["-Xarch_x86_64", flag] if len(families) > 1 else [flag]
                flags += compile_flags
                extension.extra_link_args += link_flags
            extension.extra_compile_args += flags
        self.parallel = self.parallel or os.process_cpu_count()
        super().build_extensions()

    def openmp_flags(self, msvc: bool) -> tuple[list[str], list[str]]:
        if os.environ.get("PYNN_OPENMP") == "0":
            return [], []
        if msvc:
            return ["/openmp"], []
        trial = "#include <omp.h>\nint threads(void) { return omp_get_num_threads(); }"
        # Apple's clang takes OpenMP only through its preprocessor.
        for flags in (["-fopenmp"], ["-fopenmp"]), (["-Xpreprocessor", "-fopenmp"], ["-lomp"]):
            if self.accepts(trial, *flags):
                return flags
        self.warn("this compiler has no OpenMP: pynn will run on one thread")
        return [], []

    def accepts(
        self, code: str, compile_flags: list[str] | None = None, link_flags: list[str] | None = None
    ) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            trial = Path(folder, "trial.c")
            trial.write_text(f"{code}\n")
            try:
                objects = self.compiler.compile([str(trial)], folder, extra_postargs=compile_flags)
                if link_flags:
                    library = str(Path(folder, "trial.so"))
                    self.compiler.link_shared_object(objects, library, extra_postargs=link_flags)
            except CompileError, LinkError:
                return False
        return True


# A device compiles its kernels at run time, so their text ships in the package.
for source in [*SOURCES.glob("*.h"), *SOURCES.glob("opencl/*.cl")]:
    write_if_changed(Path("pynn/backends/opencl/_sources", source.name), source.read_text())

setup(
    ext_modules=[
        *cores(),
        cythonized("pynn.backends.cpu._probe", "simd/probe.pyx"),
        cythonized("pynn.data._series", "series/series.pyx"),
    ],
    cmdclass={"build_ext": BuildForTarget},
)
