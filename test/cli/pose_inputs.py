"""Bags and BOP folders of a table with known objects."""

import json

from bev_perception.bags.writer import write_bag
from bev_perception.messages.sensors import tf, transform
from bev_perception.messages.typestore import blank
from bev_perception.pvn3d.bench.table_scene import rendered
from bev_perception.results.poses.messages import pose_array
from bev_perception.results.poses.poses import Poses
from bev_perception.sensors.transforms import level_pose
from test.pvn3d.scenes import Oracle, camera_messages, png

TRUTH = Oracle.truth
FRAME = rendered(TRUTH, (212, 120))
STAMPS = [10**18 + index * 100_000_000 for index in range(4)]


def pose_bag(path, kind, truth=TRUTH):
    """Its truth is in another frame."""
    world_from_camera = level_pose(1, (2, 3, 4))
    entries = [(STAMPS[0], "/tf_static", tf(transform(0, "world", "camera", world_from_camera)))]
    for stamp in STAMPS:
        entries += [(stamp, *each) for each in camera_messages(FRAME, stamp, kind)]
        poses = Poses(stamp + 9, "world", [pose.seen_from(world_from_camera) for pose in truth])
        entries.append((stamp, "/ground_truth/detections", pose_array(poses, blank)))
    return write_bag(path, entries)


def bop_folder(root):
    scene = root / "test/000048"
    for name, data in (("rgb", FRAME.colour.pixels[..., ::-1]), ("depth", 10 * FRAME.depth.values)):
        (scene / name).mkdir(parents=True)
        for image in (1, 20):
            (scene / f"{name}/{image:06}.png").write_bytes(png(data))
    placed = [
        {
            "obj_id": id,
            "cam_R_m2c": pose.frame_from_object[:3, :3].ravel().tolist(),
            "cam_t_m2c": (1000 * pose.frame_from_object[:3, 3]).tolist(),
        }
        for id, pose in enumerate(TRUTH, 1)
    ]
    camera = {"cam_K": FRAME.intrinsics.ravel().tolist(), "depth_scale": 0.1, "mode": 0}
    for name, entry in (("camera", camera), ("gt", placed)):
        (scene / f"scene_{name}.json").write_text(json.dumps({"20": entry, "1": entry}))
    return root
