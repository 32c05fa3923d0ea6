"""3D boxes with velocities, 6-DoF poses and 2D instances from cameras, live or from a bag."""

import os

# ONNX Runtime reads this when it is imported. Without it, it stores a device id and reports to
# its maker. It is set here so that it comes before every module, and child processes inherit it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
