"""Detections as Autoware's DetectedObjects."""

from math import cos, sin

from autoware_perception_msgs.msg import (
    DetectedObject,
    DetectedObjectKinematics,
    DetectedObjects,
    ObjectClassification,
    Shape,
)

from bev_perception.bevdet.detections import Detections
from bev_perception.ros.messages import header, place

_LABELS = {
    "car": ObjectClassification.CAR,
    "truck": ObjectClassification.TRUCK,
    "construction_vehicle": ObjectClassification.TRUCK,
    "bus": ObjectClassification.BUS,
    "trailer": ObjectClassification.TRAILER,
    "motorcycle": ObjectClassification.MOTORCYCLE,
    "bicycle": ObjectClassification.BICYCLE,
    "pedestrian": ObjectClassification.PEDESTRIAN,
}


def detected_objects(detections: Detections) -> DetectedObjects:
    message = DetectedObjects(header=header(detections))
    for box in detections:
        detected = DetectedObject(existence_probability=box.score)
        label = _LABELS.get(box.label, ObjectClassification.UNKNOWN)
        detected.classification.append(ObjectClassification(label=label, probability=1.0))
        detected.shape.type = Shape.BOUNDING_BOX
        kinematics = detected.kinematics
        place(box, kinematics.pose_with_covariance.pose, detected.shape.dimensions)
        kinematics.orientation_availability = DetectedObjectKinematics.AVAILABLE
        if box.velocity:
            # Autoware wants the twist along the object's own axes.
            (vx, vy), linear = box.velocity, kinematics.twist_with_covariance.twist.linear
            linear.x = cos(box.yaw) * vx + sin(box.yaw) * vy
            linear.y = cos(box.yaw) * vy - sin(box.yaw) * vx
            kinematics.has_twist = True
        message.objects.append(detected)
    return message
