"""Against the original code, within the limits that a second implementation of it meets."""

import zlib

import numpy as np
import torch
from scipy.special import logit, softmax

from bev_perception.bevdet.bench.agreement import recovered
from bev_perception.bevdet.config import OFFICIAL
from bev_perception.bevdet.detector import Detector
from bev_perception.bevdet.geometry import RigGeometry
from bev_perception.bevdet.pytorch.bevdet import BevDet
from bev_perception.compute.program import Program
from bev_perception.ops.bev.decode import BOX, decode_numpy
from bev_perception.ops.bev.lift_pool import frustum_cells
from bev_perception.ops.bev.rotated_nms import rotated_nms_numpy
from bev_perception.ops.images.preprocess import preprocess_numpy
from bev_perception.ops.top_k import top_k_numpy
from test.bevdet.cameras import network_views
from test.box_lines import as_records, read_jsonl
from test.command import bev_perception
from test.reference import FURTHER_CONFIGS, each_case

IMAGE_STAGE_LIMITS = {"float32": 1e-4, "float16": 1e-2}
AFTER_POOLING_LIMIT = 2e-2


def config_of(case):
    return OFFICIAL[case.config_name.removesuffix("-cbgs")]


def golden_steps(case):
    steps = [(frame, golden) for frame, golden in case.steps() if golden]
    assert steps
    return steps


@each_case("oracle")
def test_crops_and_geometry(case):
    config = config_of(case)
    for frame, golden in golden_steps(case):
        views = network_views(frame.present, config)
        for view, checksum in zip(views, golden.arrays["image_crc32"], strict=True):
            bgr = preprocess_numpy(view.source.image, view.cut, (0, 0, 0), (1, 1, 1))
            assert zlib.crc32(bgr[..., ::-1].astype(np.uint8).tobytes()) == checksum
        geometry = RigGeometry(views, config)
        if config.camera_aware:
            np.testing.assert_allclose(
                geometry.descriptors(), golden.arrays["mlp_input"], atol=1e-3
            )
        matrices, depths = np.float32(geometry.cell_from_frustum()), np.float32(config.depths)
        cells = frustum_cells(matrices, *config.feature_size[::-1], depths, config.grid.cells)
        expected = golden.arrays["bev_point_count"].ravel()
        assert abs(np.bincount(cells[cells >= 0], minlength=expected.size) - expected).sum() <= 100


@each_case("oracle")
def test_decoding_the_stored_head_maps(case):
    config = config_of(case)
    placement = np.array(config.grid.origin), config.grid.cell_size, config.grid.center_limits
    for _, golden in golden_steps(case):
        heatmap, regression = golden.head_maps
        best = top_k_numpy(heatmap, logit(0.1), config.max_boxes)
        boxes = decode_numpy(heatmap, regression, best, *placement)
        boxes = boxes[
            rotated_nms_numpy(boxes, np.array([*config.classes.values()]), config.nms_iou)
        ]
        for field in BOX.names:
            np.testing.assert_allclose(boxes[field], golden.boxes[field], rtol=0, atol=1e-4)


@each_case("oracle", slow=FURTHER_CONFIGS)
def test_every_stage(case, engine, seeded_model):
    steps = list(case.steps())
    detector = Detector.load(seeded_model(case), len(steps[0][0].views), engine)
    config, network = detector.config, BevDet(detector.config).eval()
    network.load_state_dict(case.state_dict())
    precision = detector.network.tensors["images"].dtype.name
    for index, (frame, golden) in enumerate(steps):
        boxes = detector.detect(frame, 0.1).array
        if not golden:
            continue
        maps = {
            name: Program.read(buffer).astype(np.float32).transpose(0, 3, 1, 2)
            for name, buffer in detector.network.tensors.items()
        }
        # Once is enough for these, since what follows them is compared in every frame.
        hidden, network = hidden_layers(network, maps, precision) if network else {}, None
        image_stage = {
            "image": maps["images"],
            "neck": hidden.get("neck"),
            "depth": softmax(maps["depth_logits"], axis=1),
            "context": maps["context"],
        }
        heads = np.split(maps["regression"], [2, 3, 6, 8], axis=1)
        after_pooling = {
            "bev_pooled": maps["pooled"],
            "bev_pooled_abs_mean": abs(maps["pooled"]).mean(axis=1),
            "bev_feat": hidden.get("bev_feat"),
            "head_heatmap": maps["heatmap"],
            **{
                f"head_{n}": x
                for n, x in zip(("reg", "height", "dim", "rot", "vel"), heads, strict=True)
            },
        }
        if config.past_frames:
            after_pooling["bev_pre"] = maps["current"]
            after_pooling["bev_history"] = maps["stacked"][:, config.bev_channels :]
        early, late = (
            {name: golden.error(name, x) for name, x in tensors.items() if x is not None}
            for tensors in (image_stage, after_pooling)
        )
        share = recovered(golden.boxes, boxes)
        print(f"step {index}: {max(early.values()):.1e}, {max(late.values()):.1e}, {share:.1%}")
        assert all(error <= IMAGE_STAGE_LIMITS[precision] for error in early.values()), early
        assert all(error <= AFTER_POOLING_LIMIT for error in late.values()), late
        assert share >= 0.9
        assert recovered(boxes, golden.boxes) >= 0.9


@torch.no_grad()
def hidden_layers(network, maps, precision):
    """Two golden tensors lie inside stages, so PyTorch computes them from the engine's inputs."""
    where = ("cuda", torch.float16) if precision == "float16" else ("cpu", torch.float32)
    if where[0] == "cuda" and not torch.cuda.is_available():
        where = "cpu", torch.float32
    network.to(*where)
    images, stacked = (torch.tensor(maps[name]).to(*where) for name in ("images", "stacked"))
    fine, _, coarse = network.img_bev_encoder_backbone(stacked)
    return {
        "neck": network.img_neck(*network.img_backbone(images)[2:]).float().cpu().numpy(),
        "bev_feat": network.img_bev_encoder_neck(fine, coarse).float().cpu().numpy(),
    }


@each_case("bags")
def test_replay_recovers_the_original_boxes(case, engine, seeded_model, tmp_path):
    options = "--model", seeded_model(case), "--engine", engine, "--score-threshold", 0.1
    result = bev_perception("replay", case.bag, *options, "--jsonl", tmp_path / "out.jsonl")
    assert result.returncode == 0, result.stderr
    lines = read_jsonl((tmp_path / "out.jsonl").read_text())
    for index, (line, (frame, golden)) in enumerate(zip(lines, case.steps(), strict=True)):
        assert line["stamp_ns"] == frame.stamp_ns
        if golden:
            expected = golden.boxes
            if index == 0 and config_of(case).past_frames:
                assert all(box["velocity"] is None for box in line["boxes"])
                expected["velocity"] = 0
            share = recovered(expected, as_records(line["boxes"]))
            print(f"frame {index}: {share:.1%} of {len(expected)}")
            assert share >= 0.9
