from pathlib import Path

import pytest

from bev_perception.bevdet.settings import BevDetSettings
from bev_perception.errors import PerceptionError
from bev_perception.instances.settings import InstanceSettings
from bev_perception.pvn3d.settings import PoseSettings
from bev_perception.ros.parameter_file import read_parameters
from bev_perception.validation import validated


def settings(path):
    return validated(BevDetSettings, read_parameters(path, "bevdet4d"), path)


def test_the_shipped_file_holds_the_defaults():
    shipped = settings(Path(__file__).parents[2] / "config/bevdet4d.yaml")
    assert shipped == BevDetSettings(image_topics=shipped.image_topics)
    assert shipped.camera_topics()[1].info == "/cam_front/camera_info"


def test_the_shipped_pose_file_holds_the_defaults():
    values = read_parameters(Path(__file__).parents[2] / "config/pvn3d.yaml", "pvn3d")
    assert values == PoseSettings().model_dump(mode="json")


def test_the_shipped_instances_file_holds_the_defaults():
    values = read_parameters(Path(__file__).parents[2] / "config/instances.yaml", "instances")
    assert values.keys() == InstanceSettings.model_fields.keys()
    assert InstanceSettings(**values) == InstanceSettings(image_topics=["/camera/image_raw"])


def test_a_file_saved_on_windows(tmp_path):
    text = "/**:\r\n  ros__parameters:\r\n    max_skew: 1\r\n    base_frame: /base\r\n"
    (tmp_path / "p.yaml").write_bytes(text.encode("utf-8-sig"))
    assert settings(tmp_path / "p.yaml") == BevDetSettings(max_skew=1.0, base_frame="base")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("engine: torch", "no ros__parameters"),
        ("other_node: {ros__parameters: {engine: torch}}", "no ros__parameters"),
        ("/**: [", "not valid YAML"),
        ("/**: {ros__parameters: {engine: tensor}}", "engine: .*'tensorrt'"),
        ("/**: {ros__parameters: {image_topics: [/a, /a/]}}", "/a is listed twice"),
        ("/**: {ros__parameters: {image_topics: [/a], info_topics: [/b, /c]}}", "one for each"),
    ],
)
def test_faults_are_named(tmp_path, text, cause):
    (tmp_path / "p.yaml").write_text(text)
    with pytest.raises(PerceptionError, match=cause):
        settings(tmp_path / "p.yaml")
