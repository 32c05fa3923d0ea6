"""The node, on a machine whose GPU driver does not start."""

import sys

from cuda.bindings import driver

from bev_perception.bevdet.family import BevDetFamily
from bev_perception.ros.model_node import run_family

driver.cuInit = lambda _flags: (driver.CUresult.CUDA_ERROR_UNKNOWN,)
sys.exit(run_family(BevDetFamily()))
