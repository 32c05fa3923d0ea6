import pytest

from bev_perception.bevdet.detector import Detector
from test.command import in_this_process

THREE_CAMERAS = "/**: {ros__parameters: {image_topics: [/a/image, /b/image, /c/image]}}"


@pytest.mark.parametrize(
    ("options", "cameras"),
    [("", 6), ("--params robot.yaml", 3), ("--params robot.yaml --cameras 4", 4)],
)
def test_it_builds_for_the_cameras_of_the_robot(
    small_model, tmp_path, monkeypatch, options, cameras
):
    loaded = []
    load = Detector.load

    def watched_load(*arguments, **keywords):
        loaded.append(load(*arguments, **keywords))
        return loaded[-1]

    monkeypatch.setattr(Detector, "load", watched_load)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "robot.yaml").write_text(THREE_CAMERAS)
    result = in_this_process("build", small_model(), "--engine", "onnxruntime", *options.split())
    assert result.exit_code == 0, result.exception
    assert [detector.cameras for detector in loaded] == [cameras]
