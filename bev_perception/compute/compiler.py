"""Compilation of the kernel files in plugins/ with NVRTC, which needs no GPU."""

from collections.abc import Mapping
from pathlib import Path

from cuda.bindings import nvrtc
from cuda.core import ObjectCode, Program, ProgramOptions

from bev_perception.compute.cache import cached

KERNEL_FOLDER = Path(__file__).parents[1] / "plugins"
"""The folder of the kernel files."""


def compile_kernels(
    name: str | Path, constants: Mapping[str, int], architecture: str
) -> ObjectCode:
    """Compile a kernel file, or load it from the disk cache.

    `name` is the stem of a file in plugins/, or a path. `constants` become macros, and
    `architecture` reads like "sm_87".
    """
    file = (KERNEL_FOLDER / name).with_suffix(".cu")
    macros = "".join(f"#define {macro} {value}\n" for macro, value in constants.items())
    # With `#line`, the compiler's messages give the file's own line numbers.
    source = f"{macros}#line 1\n{file.read_text()}"

    def build() -> bytes:
        options = ProgramOptions(
            name=file.name, arch=architecture, std="c++17", include_path=str(KERNEL_FOLDER)
        )
        program = Program(source, code_type="c++", options=options)
        return bytes(program.compile("cubin").code)

    headers = [header.read_text() for header in sorted(KERNEL_FOLDER.glob("*.cuh"))]
    nvrtc_version = nvrtc.nvrtcVersion()[1:]  # The first item is a status.
    key = source, headers, architecture, nvrtc_version
    return cached(f"{file.stem}.cubin", key, build, ObjectCode.from_cubin)
