"""Making and reading ROS messages, for rclpy and for bags alike."""
