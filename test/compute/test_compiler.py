import subprocess
import sys
from pathlib import Path

import pytest

from bev_perception.compute.compiler import KERNEL_FOLDER, compile_kernels
from bev_perception.sensors.image import CONVERSIONS

LARGEST = {
    "align": {"PACK": 8, "PACKS": 32},
    "ball_query": {"BALLS": 2},
    "farthest_points": {
        "POINTS": 2048,
        "WARPS": 16,
        "PER_LANE": 1,
        "CELL_BITS": 4,
        "TIE_BITS": 9,
        "IN_SHARED_MEMORY": 1,
    },
    "fill_depth": {"WIDTH": 640, "HEIGHT": 480},
    "find_instances": {"GROUPS": 64},
    "junction": {"NEXT_WIDTH": 128, "PROJECTS": 0},
    "normals": {"WIDTH": 640, "HEIGHT": 480, "NEIGHBOURS": 50},
    "lift_pool": {"BINS": 256, "CHANNELS": 256, "ROWS": 16},
    "preprocess": {"TILE_COLUMNS": 32, "TILE_ROWS": 16, "FILTER": 1},
    "paint_masks": {"TAPS": 3},
    "top_k": {"K": 1024},
}


@pytest.mark.parametrize("architecture", ["sm_75", "sm_87", "sm_90", "sm_120"])
@pytest.mark.parametrize("name", sorted(path.stem for path in KERNEL_FOLDER.glob("*.cu")))
def test_every_plugin_compiles_without_a_gpu(name, architecture):
    code = compile_kernels(name, LARGEST.get(name, {}), architecture)
    assert bytes(code.code).startswith(b"\x7fELF")


def test_every_plugin_compiles_with_the_nvrtc_of_cuda_13_0():
    libraries = Path(sys.prefix, "older-nvrtc/nvidia/cu13/lib")
    if not libraries.exists():
        pytest.skip("`make test` installs that NVRTC")
    script = f"""
import ctypes
ctypes.CDLL({str(libraries / "libnvrtc-builtins.so.13.0")!r})
ctypes.CDLL({str(libraries / "libnvrtc.so.13")!r})
from bev_perception.compute.compiler import KERNEL_FOLDER, compile_kernels, nvrtc
for file in KERNEL_FOLDER.glob("*.cu"):
    compile_kernels(file.stem, {LARGEST}.get(file.stem, dict()), "sm_90")
print(nvrtc.nvrtcVersion()[1:])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "(13, 0)\n"


def test_the_kernel_numbers_the_colour_layouts_as_the_host_does():
    layouts = ", ".join(CONVERSIONS).upper()
    assert f"enum Layout {{ {layouts} }}" in (KERNEL_FOLDER / "colour.cuh").read_text()
