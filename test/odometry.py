from bev_perception.messages.kinds import ODOMETRY
from bev_perception.messages.typestore import blank


def as_odometry(entries, topic):
    """Yield the entries, with the transforms of /tf as Odometry messages on that topic."""
    for time, name, message in entries:
        if name != "/tf":
            yield time, name, message
            continue
        for transform in message.transforms:
            odometry = blank(ODOMETRY)
            odometry.header = transform.header
            odometry.child_frame_id = transform.child_frame_id
            place, position = transform.transform.translation, odometry.pose.pose.position
            position.x, position.y, position.z = place.x, place.y, place.z
            odometry.pose.pose.orientation = transform.transform.rotation
            yield time, topic, odometry
