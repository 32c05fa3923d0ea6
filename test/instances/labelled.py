from bev_perception.bags.writer import write_bag
from bev_perception.benchmark.stand_ins import texture
from bev_perception.instances.detector import InstanceDetector
from bev_perception.messages.typestore import blank
from bev_perception.results.instances.messages import detection_2d_array
from bev_perception.sensors.image import RawImage
from test.drives import MS, START, raw_image


def labelled_bag(path, model, engine="onnxruntime", shift=0):
    """Three images, of which two have the model's own boxes as their truth, moved by `shift`."""
    detector = InstanceDetector.load(model, 1, engine)
    entries = []
    for index in range(3):
        stamp = START + index * 100 * MS
        pixels = texture((160, 90), index)
        entries.append((stamp, "/front/image_raw", raw_image(pixels, "rgb8", stamp)))
        if index:
            [found] = detector.detect([RawImage(pixels)], 0.05)
            found.array[:, :4] += shift
            truth = detection_2d_array(stamp, "front", found, blank)
            entries.append((stamp, "/ground_truth/front/detections", truth))
    return write_bag(path, entries)
