"""Reads and writes rosbag files without ROS."""
