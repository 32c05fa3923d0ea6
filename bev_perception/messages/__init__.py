"""Makes and reads ROS messages, for rclpy and for bags alike."""
