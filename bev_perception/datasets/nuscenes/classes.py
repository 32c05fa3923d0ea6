"""The classes and attributes of nuScenes' detection benchmark."""

CLASSES = (
    "car",
    "truck",
    "construction_vehicle",
    "bus",
    "trailer",
    "barrier",
    "motorcycle",
    "bicycle",
    "pedestrian",
    "traffic_cone",
)
"""The ten classes that the benchmark scores."""

CLASS_OF_CATEGORY = {
    "vehicle.car": "car",
    "vehicle.truck": "truck",
    "vehicle.trailer": "trailer",
    "vehicle.bicycle": "bicycle",
    "vehicle.motorcycle": "motorcycle",
    "vehicle.bus.bendy": "bus",
    "vehicle.bus.rigid": "bus",
    "human.pedestrian.adult": "pedestrian",
    "human.pedestrian.child": "pedestrian",
    "human.pedestrian.construction_worker": "pedestrian",
    "human.pedestrian.police_officer": "pedestrian",
    "vehicle.construction": "construction_vehicle",
    "movable_object.barrier": "barrier",
    "movable_object.trafficcone": "traffic_cone",
}
"""The class of each category of annotation that is scored."""

CYCLES = "bicycle", "motorcycle"


def attribute_of(label: str, moving: bool) -> str:
    """Return the attribute that BEVDet gives a box by rule, since it predicts none."""
    if label in CYCLES:
        return "cycle.with_rider" if moving else "cycle.without_rider"
    if label == "pedestrian":
        return "pedestrian.moving" if moving else "pedestrian.standing"
    if label in ("barrier", "traffic_cone"):
        return ""
    if moving:
        return "vehicle.moving"
    return "vehicle.stopped" if label == "bus" else "vehicle.parked"
