import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from bev_perception.benchmark.stand_ins import made_frame
from bev_perception.bevdet.bench.agreement import recovered
from bev_perception.bevdet.bench.baseline import Baseline
from bev_perception.bevdet.bench.compiled import CompiledBaseline
from bev_perception.bevdet.detector import Detector
from bev_perception.bevdet.image_stage import ImageStage
from bev_perception.errors import InputError
from bev_perception.sensors.image import CompressedImage
from bev_perception.sensors.transforms import pitched_down
from test import small_models
from test.drives import MS, Drive
from test.mountings import SMALL_CONFIG, SMALL_RIG
from test.small_models import SIZE

RIGS = {
    "one": [SIZE],
    "six": [SIZE] * 6,
    "mixed": [(640, 480), (333, 187), (100, 90), (800, 200), (161, 64), SIZE, SIZE, SIZE],
}


@pytest.mark.parametrize("rig", RIGS)
@pytest.mark.parametrize("name", small_models.CONFIGS)
def test_boxes_are_those_of_plain_pytorch(small_model, engine, name, rig):
    detector = Detector.load(small_model(name), len(RIGS[rig]), engine)
    baseline, quick = (k(small_models.network(name), "cpu") for k in (Baseline, CompiledBaseline))
    for index in range(4):
        frame = made_frame(index, RIGS[rig])
        expected = baseline.run(frame, 0.02)
        assert recovered(expected, quick.run(frame, 0.02)) >= 0.9
        actual = detector.detect(frame, 0.02).array
        assert len(expected) > 10
        assert min(recovered(expected, actual), recovered(actual, expected)) >= 0.9


def test_wide_and_tilted_cameras_give_the_boxes_of_plain_pytorch(small_model, engine, tmp_path):
    file = shutil.copytree(small_model(), tmp_path / "model") / "model.json"
    metadata = json.loads(file.read_text())
    metadata["config"]["rig"] = SMALL_RIG.model_dump()
    file.write_text(json.dumps(metadata))
    detector, network = (
        Detector.load(file.parent, 3, engine, head_start=True),
        small_models.network(),
    )
    network.config = SMALL_CONFIG
    baseline, quick = (kind(network, "cpu") for kind in (Baseline, CompiledBaseline))
    for index in range(4):
        plain, tilted, wide = (frame := made_frame(index, [SIZE] * 3)).views
        tilted = replace(tilted, base_from_camera=pitched_down(tilted.base_from_camera, 0.1))
        wide = replace(wide, intrinsics=wide.intrinsics * [[0.4, 1, 1], [1, 0.4, 1], [1, 1, 1]])
        frame = replace(frame, views=[wide, plain, tilted])
        if index % 2 == 0:
            detector.begin(frame.without(2))
        expected, actual = baseline.run(frame, 0.02), detector.detect(frame, 0.02).array
        assert detector.network.places == 4
        assert len(expected) > 10
        assert recovered(expected, quick.run(frame, 0.02)) >= 0.9
        assert min(recovered(expected, actual), recovered(actual, expected)) >= 0.9


def last_boxes(detector, frames):
    detector.history.clear()
    return [detector.detect(frame, 0.05) for frame in frames][-1].array


def test_frames_between_the_half_seconds_change_nothing(small_model, engine):
    detector = Detector.load(small_model(), 3, engine)
    frames = list(Drive(sets=31, period=50 * MS).frames())
    expected = last_boxes(detector, frames[::10])
    assert len(expected) > 10
    assert last_boxes(detector, frames).tobytes() == expected.tobytes()
    standing = [replace(frame, odom_from_base=np.eye(4)) for frame in frames[::10]]
    assert recovered(expected, last_boxes(detector, standing)) < 0.5


def test_velocity_is_unknown_without_a_frame_half_a_second_old(small_model):
    detector = Detector.load(small_model(), 3, "onnxruntime")
    frames = list(Drive(sets=9).frames())
    frames[2] = replace(frames[2], odom_from_base=None)
    results = [detector.detect(frames[index], 0.05) for index in (0, 1, 2, 3, 4, 7, 8, 0)]
    known = [{box.velocity is not None for box in result} for result in results]
    assert known == [{bool(flag)} for flag in (0, 1, 0, 0, 1, 0, 1, 0)]
    assert results[-1].array.tobytes() == results[0].array.tobytes()


def test_a_refused_frame_leaves_no_trace(small_model, engine):
    detector = Detector.load(small_model(), 3, engine)
    first, second = Drive(sets=2).frames()
    expected = last_boxes(detector, [first, second])
    detector.detect(first)
    broken = replace(second.views[0], image=CompressedImage(b"", SIZE))
    for views in (second.views[:2], [*second.views[1:], broken]):
        with pytest.raises(InputError):
            detector.detect(replace(second, views=views))
    assert detector.detect(second, 0.05).array.tobytes() == expected.tobytes()


def test_a_head_start_is_used_only_for_views_that_stay_the_same(small_model, engine, monkeypatch):
    plain = Detector.load(small_model(), 3, engine)
    detector, batches = Detector.load(small_model(), 3, engine, head_start=True), []
    launch = ImageStage.launch
    monkeypatch.setattr(
        ImageStage, "launch", lambda own, x: (batches.append(len(x.images)), launch(own, x))
    )
    a, b, c, d, e = frames = list(Drive(sets=5).frames())
    tilted = replace(c.views[0], base_from_camera=c.views[1].base_from_camera)
    previews_and_batches = [
        ([a.without(0).without(1), a.without(0)], [1, 1, 1]),
        ([b.without(0).without(1)], [1, 3]),
        ([replace(c, views=[tilted, *c.views[1:]])], [1, 1, 1, 1]),
        ([replace(d, views=[replace(v, image=e.views[0].image) for v in d.views])], [1, 1, 1, 3]),
        ([], [3]),
    ]
    for frame, (previews, expected_batches) in zip(frames, previews_and_batches, strict=True):
        expected = plain.detect(frame, 0.05).array
        batches.clear()
        for preview in previews:
            detector.begin(preview)
        actual = detector.detect(frame, 0.05).array
        assert batches == expected_batches
        assert len(expected) > 10
        assert min(recovered(expected, actual), recovered(actual, expected)) >= 0.9
        assert engine != "onnxruntime" or actual.tobytes() == expected.tobytes()


def test_thresholds_at_the_ends_of_their_range(small_model, engine):
    detector, frame = Detector.load(small_model(), 6, engine), made_frame(0, RIGS["six"])
    everything, some, nothing = (detector.detect(frame, threshold) for threshold in (0, 0.12, 1))
    assert len(everything) > len(some) > len(nothing) == 0
    assert list(some) == [box for box in everything if box.score > 0.12]


@pytest.mark.gpu
def test_a_frame_is_two_graphs_and_allocates_nothing(gpu, small_model, engine, monkeypatch):
    if engine == "onnxruntime":
        pytest.skip("runs on the CPU")
    from cuda.bindings import driver

    detector = Detector.load(small_model(), 3, engine)
    first, *frames = Drive(sets=40).frames()
    detector.detect(first)
    calls = []

    def counted(name, function):
        return lambda *arguments: (calls.append(name), function(*arguments))[1]

    for name in ("cuGraphLaunch", "cuStreamSynchronize", "cuMemAlloc", "cuMemcpyDtoHAsync"):
        monkeypatch.setattr(driver, name, counted(name, getattr(driver, name)))
    for frame in frames:
        detector.detect(frame)
    assert calls == ["cuGraphLaunch", "cuGraphLaunch", "cuStreamSynchronize"] * len(frames)
