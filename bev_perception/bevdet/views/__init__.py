"""Shows each real camera to the network as views of a camera that it was trained with."""
