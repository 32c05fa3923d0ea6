"""Publishes a drive of large raw images in real time."""

import gc
import struct
import time

from bev_perception.messages.sensors import tf, transform
from bev_perception.messages.typestore import serialised
from bev_perception.ros.subscription import LATCHED
from bev_perception.sensors.stamps import SECOND, stamp_ns
from test.drives import Drive, odom_from_base


def publish_steadily(node, drive, policy):
    """Each set goes out in one burst. Returns the rate that was reached."""
    first = Drive(1, drive.period, drive.cameras, drive.size, raw=True)
    static, *sweep = [(topic, message) for _, topic, message in first.messages()]
    node.connect([static, *sweep], lambda topic: LATCHED if topic == "/tf_static" else policy)
    node.publish(*static)
    node.keep_only_the_last_results()
    stamped = [(t, stamp_ns(m), bytearray(serialised(m))) for t, m in sweep if t != "/tf"]
    gc.collect()  # Not in mid-stream, which would end in a burst.
    start = time.monotonic()
    for index in range(drive.sets):
        if index == 1:  # The first frame allocates the cameras' buffers.
            node.wait_until(lambda: node.results_heard)
            start = time.monotonic() - drive.period / SECOND
        node.spin(start + index * drive.period / SECOND - time.monotonic())
        for topic, stamp, data in stamped:
            stamp += index * drive.period
            if "info" in topic:
                pose = transform(stamp, "odom", "base_link", odom_from_base(stamp))
                node.publish("/tf", tf(pose))
            struct.pack_into("<iI", data, 4, *divmod(stamp, SECOND))
            node.publishers[topic].publish(bytes(data))
    return drive.sets / (time.monotonic() - start)
