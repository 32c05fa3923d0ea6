"""The instances node in a process of its own, over DDS."""

import numpy as np
import pytest

from bev_perception.benchmark.stand_ins import jpeg, texture
from bev_perception.instances.detector import InstanceDetector
from bev_perception.messages.kinds import IMAGE
from bev_perception.results.instances.messages import DETECTION_2D_ARRAY
from bev_perception.results.instances.overlay import overlay
from bev_perception.sensors.image import CompressedImage, RawImage
from bev_perception.sensors.stamps import stamp_ns
from bev_perception.sensors.topics import camera_names
from test.drives import MS, START, compressed_image, raw_image


def test_cameras_are_named_by_their_namespaces():
    topics = [
        "/front/image_raw/compressed",
        "/image",
        "stereo/left",
        "/stereo/right",
        "~/a/b/image",
    ]
    assert camera_names(topics) == ["front", "image", "stereo/left", "stereo/right", "a/b"]


@pytest.mark.parametrize("name", ["solov2", "faster_rcnn"])
def test_each_camera_gets_its_results_though_another_is_silent(
    start_node, small_model, engine, name
):
    model, topics = small_model(name), ["/front/image", "/arm/image", "/silent/image"]
    node = start_node(
        script="instances",
        model=str(model),
        engine=engine,
        image_topics=topics,
        score_threshold=0.05,
    )
    front, arm = (
        node.listen(f"/instances/{c}/detections", DETECTION_2D_ARRAY) for c in ("front", "arm")
    )
    ids, pictures = (
        node.listen(f"/instances/front/{topic}", IMAGE) for topic in ("ids", "overlay")
    )
    images = (
        RawImage(texture((160, 90), 0)),
        CompressedImage(jpeg(texture((96, 128), 1)), (96, 128)),
    )
    messages = [
        ("/front/image", raw_image(images[0].pixels[..., ::-1], "bgr8", START, "front")),
        ("/arm/image/compressed", compressed_image(images[1].data, START + 900 * MS, "arm")),
    ]
    node.connect(messages)
    node.play(messages)
    node.wait_until(lambda: front and arm and pictures and (ids or name != "solov2"), 60)

    expected = InstanceDetector.load(model, 1, engine).detect(images, 0.05)
    for [result], found, (_, sent) in zip((front, arm), expected, messages, strict=True):
        assert (stamp_ns(result), result.header.frame_id) == (stamp_ns(sent), sent.header.frame_id)
        heard = [
            (int(d.id), d.results[0].hypothesis.class_id, d.bbox.size_x) for d in result.detections
        ]
        assert heard == [(e.id, e.label, pytest.approx(e.box[2] - e.box[0])) for e in found]
        assert len(heard) > 5
    assert (
        bytes(pictures[0].data)
        == overlay(images[0], expected[0]).tobytes()
        != images[0].pixels.tobytes()
    )
    assert [bytes(each.data) for each in ids] == [np.asarray(expected[0].ids).tobytes()] * (
        name == "solov2"
    )
    node.next_report()
    assert "Waiting for /silent/image" in node.status.message
    assert node.interrupt() == 0
