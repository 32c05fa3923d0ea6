"""The golden outputs of the original PVN3D code, which are not part of the repository."""

import pickle
import runpy
import shutil
from functools import cached_property

import numpy as np
import torch

from bev_perception.datasets.bop import read_image
from bev_perception.results.poses.objects import read_objects
from test.command import imported
from test.reference import SHARED, for_cases

ROOT = SHARED / "pvn3d"


def seeded_state(name):
    make = runpy.run_path(str(ROOT / "oracle/seeded_weights.py"))["seeded_state_dict"]
    state = make(ROOT / f"oracle/manifest_{name}.json")
    return {key: torch.from_numpy(values) for key, values in state.items()}


class Case:
    def __init__(self, file):
        self._file, self.variant = file, file.stem.partition("_")[2]
        self.data = ROOT / "data" / {"linemod": "lm", "ycb": "ycbv"}[self.variant]
        self.model_name = f"pvn3d-{self.variant}"

    @cached_property
    def arrays(self):
        return dict(np.load(self._file))

    @cached_property
    def objects(self):
        return read_objects(self.data / "keypoints.json")

    def frame(self):
        return read_image(ROOT / "data" / str(self.arrays["scene"]), int(self.arrays["frame"]))

    def import_model(self, path):
        """Each variant from the form of file that it was released in."""
        folder = path.with_name(f"{path.name}-files")
        folder.mkdir(exist_ok=True)
        shutil.copy(self.data / "keypoints.json", folder)
        content = {
            "epoch": 3,
            "best_prec": np.float64(1),
            "model_state": seeded_state(self.variant),
        }
        if self.variant == "linemod":
            (checkpoint := folder / "can_pvn3d_best.pth.tar").write_bytes(pickle.dumps(content, 3))
        else:
            checkpoint = folder / "pvn3d_best.pth.tar"
            torch.save(content, checkpoint, _use_new_zipfile_serialization=False)
        assert imported(checkpoint, path) == self.model_name


def each_case(pattern):
    files = sorted(ROOT.glob(f"oracle/case_*/{pattern}.npz"))
    return for_cases("pvn3d", {f"{file.parent.name}-{file.stem}": Case(file) for file in files})
