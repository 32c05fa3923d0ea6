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
CLASS_OF_CATEGORY = {
    **{f"vehicle.{name}": name for name in ("car", "truck", "trailer", "bicycle", "motorcycle")},
    **{f"vehicle.bus.{kind}": "bus" for kind in ("bendy", "rigid")},
    **{
        f"human.pedestrian.{kind}": "pedestrian"
        for kind in ("adult", "child", "construction_worker", "police_officer")
    },
    "vehicle.construction": "construction_vehicle",
    "movable_object.barrier": "barrier",
    "movable_object.trafficcone": "traffic_cone",
}
CYCLES = "bicycle", "motorcycle"


def attribute_of(label: str, moving: bool) -> str:
    """BEVDet predicts no attribute, and this is the rule by which it gives one."""
    if label in CYCLES:
        return "cycle.with_rider" if moving else "cycle.without_rider"
    if label == "pedestrian":
        return "pedestrian.moving" if moving else "pedestrian.standing"
    if label in ("barrier", "traffic_cone"):
        return ""
    return "vehicle.moving" if moving else "vehicle.stopped" if label == "bus" else "vehicle.parked"
