import numpy as np

from bev_perception.benchmark.stand_ins import jpeg, texture
from bev_perception.messages.typestore import blank
from bev_perception.results.instances.instances import Instances
from bev_perception.results.instances.outputs import InstanceOutputs, InstanceResult
from bev_perception.sensors.assembly.images import CameraImage
from bev_perception.sensors.image import CompressedImage
from bev_perception.sensors.topics import CameraTopics


def test_an_image_that_only_a_gpu_can_decode_still_gets_every_output():
    damaged = CompressedImage(jpeg(texture((96, 64), 0))[:900], (96, 64))
    found = Instances(["cup"], np.array([[10, 30, 50, 60, 0.9, 0]]))
    result = InstanceResult(CameraImage(0, 0, "camera", damaged), found)
    outputs = InstanceOutputs([CameraTopics("/camera/image", "")], masks=False)
    detections, overlay = (topic.convert(result, blank) for topic in outputs.topics(0))
    assert len(detections.detections) == 1
    picture = overlay.data.reshape(64, 96, 3)
    np.testing.assert_array_equal(picture, outputs.picture(result))
    assert (picture[45, 10] != picture[45, 80]).any()  # The box stands out from the grey.
