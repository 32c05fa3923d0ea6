"""Detections as RViz markers."""

from geometry_msgs.msg import Point
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from bev_perception.bevdet.detections import Detections
from bev_perception.drawing.palette import class_colour
from bev_perception.messages.boxes import place
from bev_perception.sensors.stamps import stamped


def marker_array(detections: Detections) -> MarkerArray:
    """Boxes, and arrows as long as a second's travel. They replace the previous frame's."""
    clear = stamped(Marker(action=Marker.DELETEALL), detections.stamp_ns, detections.frame_id)
    markers = [clear]
    for index, box in enumerate(detections):
        red, green, blue = (value / 255 for value in class_colour(box.label))
        cube = Marker(header=clear.header, ns=box.label, id=index, type=Marker.CUBE)
        cube.color = ColorRGBA(r=red, g=green, b=blue, a=0.6)
        place(box, cube.pose, cube.scale)
        markers.append(cube)
        if box.velocity and box.moving:
            arrow = Marker(header=clear.header, ns="velocity", id=index, type=Marker.ARROW)
            arrow.color = ColorRGBA(r=red, g=green, b=blue, a=1.0)
            arrow.pose.position = cube.pose.position
            arrow.points = [Point(), Point(x=box.velocity[0], y=box.velocity[1])]
            arrow.scale.x, arrow.scale.y = 0.15, 0.4
            markers.append(arrow)
    return MarkerArray(markers=markers)
