"""Compiles the kernels of plugins/ with NVRTC."""

from collections.abc import Mapping
from pathlib import Path

from cuda.bindings import nvrtc
from cuda.core import ObjectCode, Program, ProgramOptions

from bev_perception.compute.cache import cached

PLUGINS = Path(__file__).parents[1] / "plugins"


def compile_kernels(
    name: str | Path, constants: Mapping[str, int], architecture: str
) -> ObjectCode:
    """`constants` become macros, and `architecture` reads like "sm_87". `name` may be a path."""
    file = (PLUGINS / name).with_suffix(".cu")
    macros = "".join(f"#define {macro} {value}\n" for macro, value in constants.items())
    source = f"{macros}#line 1\n{file.read_text()}"
    headers = [header.read_text() for header in sorted(PLUGINS.glob("*.cuh"))]

    def build() -> bytes:
        options = ProgramOptions(
            name=file.name, arch=architecture, std="c++17", include_path=str(PLUGINS)
        )
        return bytes(Program(source, code_type="c++", options=options).compile("cubin").code)

    key = source, headers, architecture, nvrtc.nvrtcVersion()[1:]
    return cached(f"{file.stem}.cubin", key, build, ObjectCode.from_cubin)
