"""Reads the serialised messages of MCAP, SQLite and ROS 1 files, and passes over any damage.

The readers of rosbags refuse a whole file for one topic's schema, or for one bad block.
"""
