"""The golden outputs of the original BEVDet code, which are not part of the repository."""

import json
import os
import runpy
import zlib
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import torch
from scipy.spatial.transform import Rotation

from bev_perception.ops.bev.decode import BOX
from bev_perception.sensors.frame import Frame, View
from bev_perception.sensors.image import CompressedImage
from test.command import imported

SHARED = Path(os.environ.get("BEV_REFERENCE_DIR", Path(__file__).parents[2] / "shared"))
ROOT = SHARED / "bevdet"
FURTHER_CONFIGS = "case_single", "case_4d", "case_longterm"


def each_case(folder, slow=()):
    """Runs a test for every case_* folder there, with `case` as its golden files."""
    paths = sorted((ROOT / folder).glob("case_*"))
    return for_cases("bevdet", {path.name: Case(path.name) for path in paths}, slow)


def for_cases(family, by_name, slow=()):
    params = [
        pytest.param(case, id=f"{family}-{name}", marks=[pytest.mark.slow] * (name in slow))
        for name, case in by_name.items()
    ]
    skip = pytest.mark.skip(reason=f"no {family} cases in {SHARED}: set BEV_REFERENCE_DIR")
    cases = pytest.mark.parametrize("case", params or [pytest.param(None, id=family, marks=skip)])
    return lambda test: pytest.mark.reference(cases(test))


def needs(folder):
    """Marks a test that reads one folder of the reference."""
    absent = pytest.mark.skipif(not (ROOT / folder).exists(), reason=f"no {ROOT / folder}")
    return lambda test: pytest.mark.reference(absent(test))


def _matrix(pose):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_quat(np.roll(pose["rotation_wxyz"], -1)).as_matrix()
    matrix[:3, 3] = pose["translation"]
    return matrix


class Golden:
    """The arrays of one step."""

    def __init__(self, files):
        self.arrays, self._slices = {}, {}
        for file in files:
            self.arrays |= np.load(file)
            self._slices |= json.loads(str(self.arrays.pop("slices")))

    def error(self, name, actual):
        """Relative L2, of a whole array in the original's layout."""
        if name in self._slices:
            actual = actual.reshape(self._slices[name]["full_shape"])
            axes = self._slices[name]["slice"].strip("[]").split(",")
            bounds = [[int(n) if n.strip() else None for n in axis.split(":")] for axis in axes]
            actual = actual[tuple(slice(*axis) for axis in bounds)]
        expected = self.arrays[name].astype(float)
        return np.linalg.norm(actual.reshape(expected.shape) - expected) / np.linalg.norm(expected)

    @property
    def boxes(self):
        values = self.arrays["boxes"]
        boxes = np.zeros(len(values), BOX)
        boxes["center"], boxes["size"] = values[:, :3], values[:, 3:6]
        boxes["center"][:, 2] += values[:, 5] / 2
        boxes["yaw"], boxes["velocity"] = values[:, 6], values[:, 7:]
        boxes["score"], boxes["label"] = self.arrays["scores"], self.arrays["labels"]
        return boxes

    @property
    def head_maps(self):
        """Heatmap and regression, channels last."""
        parts = [self.arrays[f"head_{name}"] for name in ("reg", "height", "dim", "rot", "vel")]
        maps = self.arrays["head_heatmap"], np.concatenate(parts)
        return [np.ascontiguousarray(values.transpose(1, 2, 0)[None]) for values in maps]


class Case:
    def __init__(self, name):
        self.folder, self.bag = ROOT / "oracle" / name, ROOT / "bags" / name
        self._case = json.loads((self.folder / "case.json").read_text())
        self.config_name, self.seed = self._case["config"], self._case["seed"]
        self.model_name = f"{self.config_name}-{self.seed}"

    def state_dict(self):
        manifest = json.loads((ROOT / "oracle/manifests" / f"{self.config_name}.json").read_text())
        make = runpy.run_path(str(ROOT / "oracle/seeded_weights.py"))["make_state_dict"]
        state, checksum = make(manifest, self.seed), 0
        for key in sorted(state):
            checksum = zlib.crc32(state[key].tobytes(), checksum)
        assert checksum == self._case["weights_crc32"]
        return {key: torch.from_numpy(values) for key, values in state.items()}

    def import_model(self, path):
        name = imported({"meta": {}, "state_dict": self.state_dict()}, path)
        assert name == self.config_name.removesuffix("-cbgs")

    def steps(self):
        """Each frame, with its golden arrays or None."""
        for index, step in enumerate(self._case["steps"]):
            cameras = list(step["cameras"].values())
            global_from_key, views = _matrix(cameras[0]["ego2global"]), []
            for camera in cameras:
                path = ROOT / camera["image"]
                with PIL.Image.open(path) as opened:
                    image = CompressedImage(path.read_bytes(), opened.size)
                global_from_camera = _matrix(camera["ego2global"]) @ _matrix(camera["sensor2ego"])
                key_from_camera = np.linalg.inv(global_from_key) @ global_from_camera
                views.append(View(image, np.array(camera["intrinsics"]), key_from_camera))
            frame = Frame(cameras[0]["timestamp_us"] * 1000, "base_link", views, global_from_key)
            files = list(self.folder.glob(f"step{index}_*.npz"))
            yield frame, Golden(files) if files else None
