import numpy as np
import pytest
from scipy.special import softmax

from bev_perception.benchmark.stand_ins import jpeg
from bev_perception.errors import InputError, PerceptionError
from bev_perception.instances.classifier import Classifier
from bev_perception.instances.settings import ClassifierSettings
from bev_perception.results.instances.instances import Instances
from bev_perception.sensors.image import CompressedImage, RawImage
from test.instances.classifiers import write_classifier

CLASSES = "light", "dog"
STRIPES = np.repeat(np.uint8([[[9, 9, 255], [9, 255, 9], [255, 9, 9]]]), 10, axis=1).repeat(20, 0)


def found(*stripes, label=0):
    rows = [[10 * n + 0.4, 2, 10 * n + 9.5, 19, 0.9, label] for n in stripes]
    return Instances(CLASSES, np.reshape(rows, (-1, 6)))


def classified(path, images, instances, **options):
    settings = ClassifierSettings(
        **{"classifier": path, "classifier_labels": "red, green, blue"} | options
    )
    results, failures = Classifier(settings, CLASSES)(images, instances)
    return [[each.attribute for each in own] for own in results], failures


@pytest.mark.parametrize("body", ["logits", "probabilities"])
@pytest.mark.parametrize("port", ["float[N, 3, 12, 8]", "float[4, 3, H, W]", "float16[1, 5, 5, 3]"])
def test_crops_of_all_cameras_are_classified_in_order(tmp_path, port, body):
    images = [RawImage(STRIPES, (2, 1, 0)), RawImage(STRIPES), RawImage(STRIPES)]
    path = write_classifier(tmp_path / "c.onnx", port, body)
    told, failures = classified(path, images, [found(0, 1, 2, 1, 0), found(), found(*[0, 2] * 3)])
    labels = [" ".join(each.label for each in own) for own in told]
    assert (labels, failures) == (
        ["red green blue green red", "", "blue red blue red blue red"],
        [],
    )
    normalised = (np.array([255, 9, 9]) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    assert told[0][0].score == pytest.approx(softmax(normalised)[0], abs=1e-3)


def test_only_the_classes_asked_for_and_a_failed_crop_costs_no_other(tmp_path):
    path = write_classifier(tmp_path / "c.onnx", "uint8[N, 6, 6, 3]")
    instances = [found(0, label=1), found(0, 7, 1)]
    told, failures = classified(
        path, [RawImage(STRIPES)] * 2, instances, classifier_classes=["light"]
    )
    assert [[each and each.label for each in own] for own in told] == [
        [None],
        ["blue", None, "green"],
    ]
    assert len(failures) == 1


def test_an_image_that_the_cpu_cannot_decode_loses_only_its_attributes(tmp_path):
    """A GPU decodes some damaged JPEGs, so such an image can have instances."""
    whole = CompressedImage(jpeg(STRIPES), (30, 20))
    damaged = CompressedImage(whole.data[:-20], whole.size, "/arm/image")
    images = [RawImage(STRIPES), damaged, whole, damaged]
    detected = [found(0, 1), found(0, 1, 2), found(2), found(0, label=1)]
    settings = ClassifierSettings(
        classifier=write_classifier(tmp_path / "c.onnx"),
        classifier_labels="red, green, blue",
        classifier_classes="light",
    )
    classifier = Classifier(settings, CLASSES)

    results, failures = classifier(images, detected)

    # The last image has no instance to classify, so nothing fails there.
    assert len(failures) == 3
    for failure in failures:
        assert isinstance(failure.error, InputError)
        assert "/arm/image sent an image that is no whole JPEG" in str(failure.error)
    assert list(results[1]) == list(detected[1])
    assert list(results[3]) == list(detected[3])

    undisturbed, _ = classifier(images[::2], detected[::2])
    assert [list(result) for result in results[::2]] == [list(result) for result in undisturbed]
    assert [instance.attribute.label for instance in results[0]] == ["blue", "green"]
    assert [instance.attribute.label for instance in results[2]] == ["red"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"classifier_labels": "on, off"}, "tells 3 labels apart"),
        ({"classifier_classes": "cat"}, "knows no cat"),
        ({"classifier": "absent.onnx"}, "cannot be loaded"),
        ({"port": "float[N, 1, 8, 8]"}, "RGB images"),
    ],
)
def test_a_classifier_that_does_not_fit_is_refused_at_the_start(tmp_path, options, cause):
    path = write_classifier(tmp_path / "c.onnx", options.pop("port", "float[N, 3, 8, 8]"))
    with pytest.raises(PerceptionError, match=cause):
        classified(path, [], [], **options)
