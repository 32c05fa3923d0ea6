"""SOLOv2 against mmdet, within the limits of its specification."""

import numpy as np
import pytest

from bev_perception.compute.program import Program
from bev_perception.datasets.bop import read_image
from bev_perception.instances.detector import InstanceDetector
from test.command import imported
from test.pvn3d.golden import ROOT, seeded_state
from test.reference import for_cases


class Case:
    def __init__(self, file):
        self.file, self.model_name = file, file.stem.replace("_", "-")

    def import_model(self, path):
        content = {"meta": {}, "state_dict": seeded_state(self.file.stem)}
        assert imported(content, path) == self.model_name


def each_case(pattern):
    files = sorted(ROOT.glob(f"oracle/case_*/{pattern}.npz"))
    return for_cases("solov2", {f"{file.parent.name}-{file.stem}": Case(file) for file in files})


@each_case("solov2_*")
@pytest.mark.parametrize("precision", ["fp32", pytest.param("fp16", marks=pytest.mark.gpu)])
def test_maps_and_masks(case, engine, seeded_model, precision):
    if (engine, precision) == ("onnxruntime", "fp16"):
        pytest.skip("the CPU runs FP32")
    golden = dict(np.load(case.file))
    image = read_image(ROOT / "data" / str(golden["scene"]), int(golden["frame"])).colour
    detector = InstanceDetector.load(
        seeded_model(case), 1, engine, precision=precision, keep_masks=True
    )
    [found] = detector.detect([image], 0.05)

    buffers = detector.programs_for(image.size, 1)[1].tensors
    maps = {name: Program.read(each)[0].transpose(2, 0, 1) for name, each in buffers.items()}
    actual = {
        "input": maps["images"][::-1, ::8, ::8],
        "mask_feats": maps["mask_features"][::8, ::4, ::4],
    }
    maps["level4"] = maps["level3"][:, ::2, ::2]
    for level in range(5):
        actual[f"fpn{level}"] = maps[f"level{level}"][::16, ::4, ::4]
        actual[f"cls{level}"] = maps[f"logits{level}"][::4]
        actual[f"kernel{level}"] = maps[f"kernels{level}"][::16]
    worst = max(abs(values - golden[name]).max() for name, values in actual.items())
    relative = max(
        np.linalg.norm(x - golden[n]) / np.linalg.norm(golden[n]) for n, x in actual.items()
    )

    # Instances with nearly equal scores may swap places, so they are matched by class and mask.
    masks = np.array([found.mask(each.id) for each in found])
    bits, differences = np.packbits(masks[:, ::2, ::2], axis=2), []
    for label, score, area, expected in zip(
        *(golden[k] for k in ("labels", "scores", "mask_area", "mask_bits")), strict=True
    ):
        alike = np.flatnonzero(found.array[:, 5] == label)
        if len(alike):
            index = alike[
                (wrong := np.unpackbits(bits[alike] ^ expected, axis=2).sum(axis=(1, 2))).argmin()
            ]
            differences.append(
                (abs(found.array[index, 4] - score), abs(masks[index].sum() - area), wrong.min())
            )
    scores, areas, pixels = np.transpose(differences)
    recovered = ((scores < 0.02) & (pixels < 0.02 * bits[0].size * 8)).sum() / len(golden["labels"])
    print(
        f"maps {worst:.1e} ({relative:.1e}), scores {scores.max():.1e}, "
        f"areas {areas.max():.0f}, {recovered:.0%} recovered"
    )
    if precision == "fp32":
        assert len(found) == len(differences) == len(golden["labels"])
        assert worst < 5e-4
        assert scores.max() < 1e-3
        assert max(areas.max(), pixels.max()) <= 20
    else:
        assert relative < 1e-2
        assert recovered >= 0.85
