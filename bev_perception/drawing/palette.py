"""The colour of each class, the same in videos and in RViz."""

import zlib

AXIS_COLOURS = (235, 60, 60), (60, 210, 60), (70, 110, 255)
"""The RGB colours of the axes x, y and z."""
_RGB_OF_CLASS = {
    "car": (255, 158, 0),
    "truck": (255, 99, 71),
    "construction_vehicle": (230, 230, 80),
    "bus": (255, 50, 0),
    "trailer": (180, 130, 80),
    "barrier": (160, 160, 160),
    "motorcycle": (255, 80, 200),
    "bicycle": (200, 120, 255),
    "pedestrian": (60, 170, 255),
    "traffic_cone": (80, 230, 150),
}


def class_colour(name: str) -> tuple[int, int, int]:
    """Return a class's RGB colour. A class that has none borrows one, chosen by its name."""
    if name in _RGB_OF_CLASS:
        return _RGB_OF_CLASS[name]
    colours = list(_RGB_OF_CLASS.values())
    # Unlike `hash`, a checksum is the same in every process.
    return colours[zlib.crc32(name.encode()) % len(colours)]
