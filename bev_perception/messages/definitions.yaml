# The messages that rosbags or ROS from PyPI lacks. test_messages.py pins their type hashes.
tf2_msgs:
  TFMessage:
    - geometry_msgs/TransformStamped[] transforms

vision_msgs:
  Detection2DArray:
    - std_msgs/Header header
    - Detection2D[] detections
  Detection2D:
    - std_msgs/Header header
    - ObjectHypothesisWithPose[] results
    - BoundingBox2D bbox
    - string id
  BoundingBox2D:
    - Pose2D center
    - float64 size_x
    - float64 size_y
  Pose2D:
    - Point2D position
    - float64 theta
  Point2D:
    - float64 x
    - float64 y
  Detection3DArray:
    - std_msgs/Header header
    - Detection3D[] detections
  Detection3D:
    - std_msgs/Header header
    - ObjectHypothesisWithPose[] results
    - BoundingBox3D bbox
    - string id
  ObjectHypothesisWithPose:
    - ObjectHypothesis hypothesis
    - geometry_msgs/PoseWithCovariance pose
  ObjectHypothesis:
    - string class_id
    - float64 score
  BoundingBox3D:
    - geometry_msgs/Pose center
    - geometry_msgs/Vector3 size

autoware_perception_msgs:
  DetectedObjects:
    - std_msgs/Header header
    - DetectedObject[] objects
  DetectedObject:
    - float32 existence_probability
    - ObjectClassification[] classification
    - DetectedObjectKinematics kinematics
    - Shape shape
  ObjectClassification:
    - uint8 UNKNOWN=0
    - uint8 CAR=1
    - uint8 TRUCK=2
    - uint8 BUS=3
    - uint8 TRAILER=4
    - uint8 MOTORCYCLE=5
    - uint8 BICYCLE=6
    - uint8 PEDESTRIAN=7
    - uint8 label
    - float32 probability
  DetectedObjectKinematics:
    - uint8 UNAVAILABLE=0
    - uint8 SIGN_UNKNOWN=1
    - uint8 AVAILABLE=2
    - geometry_msgs/PoseWithCovariance pose_with_covariance
    - bool has_position_covariance
    - uint8 orientation_availability
    - geometry_msgs/TwistWithCovariance twist_with_covariance
    - bool has_twist
    - bool has_twist_covariance
  Shape:
    - uint8 BOUNDING_BOX=0
    - uint8 type
    - geometry_msgs/Polygon footprint
    - geometry_msgs/Vector3 dimensions

foxglove_msgs:
  CompressedVideo:
    - builtin_interfaces/Time timestamp
    - string frame_id
    - uint8[] data
    - string format

ffmpeg_image_transport_msgs:
  FFMPEGPacket:
    - std_msgs/Header header
    - int32 width
    - int32 height
    - string encoding
    - uint64 pts
    - uint8 flags
    - bool is_bigendian
    - uint8[] data
