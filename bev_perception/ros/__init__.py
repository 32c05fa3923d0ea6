"""Runs any family of models as a node. No other package imports rclpy."""
