"""The node, on a machine whose GPU driver does not start."""

import sys

from cuda.bindings import driver

from bev_perception.ros.bevdet_node import bevdet_node
from bev_perception.ros.process import run_node

driver.cuInit = lambda _flags: (driver.CUresult.CUDA_ERROR_UNKNOWN,)
sys.exit(run_node(bevdet_node))
