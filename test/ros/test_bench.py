import pytest

from bev_perception.benchmark import scenes
from bev_perception.benchmark.interfaces import interface_cases
from bev_perception.benchmark.stand_ins import made_frame
from bev_perception.cli.families import family_of
from bev_perception.engines.model_folder import ModelFolder
from bev_perception.errors import PerceptionError
from bev_perception.pvn3d.bench.table_scene import rendered
from test.replaying import BEVDET
from test.small_models import SIZE

CASE = {"name": "case", "ms": 300, "baseline": "theirs", "baseline_ms": 900}
FRAME = made_frame(0, [SIZE] * 3)
SCENES = {
    "temporal": scenes.box_scene([FRAME], 0.1),
    "solov2": scenes.instance_scene([view.image.decoded() for view in FRAME.views[:2]], 0.1),
    "ycb": scenes.pose_scene(rendered([], (160, 120))),
}


@pytest.mark.parametrize(
    "name", ["temporal", *(pytest.param(n, marks=pytest.mark.slow) for n in ("solov2", "ycb"))]
)
def test_replay_and_the_node_are_timed(ros, small_model, name):
    settings = {"model": str(small_model(name)), "engine": "onnxruntime"}
    family = family_of(ModelFolder(small_model(name)))
    replayed, live = interface_cases(family, CASE, SCENES[name], settings, 0)
    assert [replayed["name"], live["name"]] == ["case, replay", "case, live"]
    assert [replayed["runs"], live["runs"]] == [4, 6]
    assert min(replayed["start_s"], live["ms"], live["host_memory_mb"]) > 0


def test_a_failure_is_passed_on(tmp_path):
    with pytest.raises(PerceptionError, match=r"(?s)replay gave 0 results.*model\.json"):
        interface_cases(BEVDET, CASE, SCENES["temporal"], {"model": str(tmp_path)}, 0)
