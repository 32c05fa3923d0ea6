"""Faster R-CNN against torchvision, with seeded weights.

With torchvision installed, `python -m test.instances.test_torchvision` rewrites its stored answer.
"""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from bev_perception.benchmark.stand_ins import texture
from bev_perception.instances.bench.agreement import recovered_in_2d
from bev_perception.instances.bench.cases import SEEDED, seeded_instances
from bev_perception.instances.bench.torchvision_baseline import TorchvisionBaseline
from bev_perception.instances.detector import InstanceDetector
from bev_perception.instances.pytorch.importing import write_model
from bev_perception.results.instances.instances import Instances
from bev_perception.sensors.image import RawImage
from test.command import imported

ANSWER = Path(__file__).with_name("torchvision_answer.json")
SHALLOW = SEEDED["faster_rcnn"].model_copy(
    update={"backbone_blocks": (1, 1, 1, 1), "side_limits": (700, 470)}
)
IMAGE = texture((301, 200), 5)


def assert_same(expected, actual):
    """Instances with nearly equal scores may swap places."""
    assert len(expected) == len(actual) > 20
    differences = abs(expected.array[:, None] - actual.array)
    nearest = differences[np.arange(len(expected)), differences.sum(axis=2).argmin(axis=1)]
    print(
        f"{len(actual)}: boxes within {nearest[:, :4].max():.1e}, scores {nearest[:, 4].max():.1e}"
    )
    assert (nearest < [0.05] * 4 + [1e-3, 1]).all()


def test_its_stored_answer(engine, made_once):
    model = made_once("shallow", lambda path: write_model(seeded_instances(SHALLOW), path))
    detector = InstanceDetector.load(model, 1, engine, precision="fp32", proposals=300)
    [found] = detector.detect([RawImage(IMAGE)], 0.05)
    assert_same(Instances([], np.array(json.loads(ANSWER.read_text()))), found)


@pytest.fixture(scope="module")
def official(made_once):
    """torchvision's own ResNet-50 model, and the folder imported from its state."""
    detection = pytest.importorskip("torchvision.models.detection")
    model = detection.fasterrcnn_resnet50_fpn(weights=None, weights_backbone=None).eval()
    model.load_state_dict(seeded_instances(SEEDED["faster_rcnn"]).state_dict())
    return model, made_once("torchvision", lambda path: imported(model.state_dict(), path))


@pytest.mark.parametrize("proposals", [300, 1000])
def test_its_resnet_50_model(engine, official, proposals):
    (model, folder), where = official, "cpu" if engine == "onnxruntime" else "cuda"
    images = [texture((640, 480), 1), texture((640, 480), 2), texture((333, 701), 3)]
    detector = InstanceDetector.load(folder, 2, engine, precision="fp32", proposals=proposals)
    in_fp16 = (
        InstanceDetector.load(folder, 2, engine, proposals=proposals)
        if where == "cuda"
        else detector
    )
    model.rpn._post_nms_top_n["testing"], raw = proposals, [*map(RawImage, images)]
    for image, *results in zip(
        images, detector.detect(raw, 0.05), in_fp16.detect(raw, 0.05), strict=True
    ):
        with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            [theirs] = model.to(where)([torch.tensor(image, device=where).permute(2, 0, 1) / 255])
        array = torch.column_stack([theirs["boxes"], theirs["scores"], theirs["labels"] - 1])
        assert_same(expected := Instances([], array.cpu().numpy()), results[0])
        print(f"by default, {(share := recovered_in_2d(expected, results[1])):.0%}")
        assert share >= 0.8


if __name__ == "__main__":
    [answer] = TorchvisionBaseline(seeded_instances(SHALLOW), "cpu", False, 300)([IMAGE], 0.05)
    ANSWER.write_text(json.dumps(answer.array.astype(float).round(5).tolist()) + "\n")
