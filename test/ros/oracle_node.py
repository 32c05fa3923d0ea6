"""The pose node, with only its network's outputs replaced by noisy true votes."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from bev_perception.pvn3d import pipeline
from bev_perception.pvn3d.family import Pvn3dFamily
from bev_perception.ros.model_node import run_family
from test.pvn3d.scenes import Oracle

pipeline.Estimator = Oracle
sys.exit(run_family(Pvn3dFamily()))
