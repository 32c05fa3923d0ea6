"""Reading and replaying rosbags without ROS."""
