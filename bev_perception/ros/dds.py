"""Gives Fast DDS buffers that hold a set of raw images, unless the user has configured it."""

from collections.abc import Mapping
from pathlib import Path

CONFIG = Path(__file__).parents[1] / "config"
"""The package's folder of DDS profiles, parameter files and RViz layouts."""
SEGMENT_BYTES = 28 << 20
"""The size of the shared memory that the profiles give each process."""

_FAST_DDS_2_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"
_FAST_DDS_3_VARIABLE = "FASTDDS_DEFAULT_PROFILES_FILE"
_FAST_DDS_2_DISTROS = "humble", "iron", "jazzy"
_CONFIGURING_VARIABLES = _FAST_DDS_2_VARIABLE, _FAST_DDS_3_VARIABLE, "FASTDDS_BUILTIN_TRANSPORTS"
_DEFAULT_FILES = "DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml"
"""The profiles that Fast DDS looks for in the working directory."""


def profile_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the variables to add to the environment before rclpy starts."""
    if _is_configured(environment):
        return {}
    # A UDP transport of ours would reach past the one that ROS restricts to this host.
    profile = "fastdds_localhost.xml" if _is_localhost_only(environment) else "fastdds.xml"
    # Given both variables, Kilted loads the file twice and reports errors.
    has_version_2 = environment.get("ROS_DISTRO") in _FAST_DDS_2_DISTROS
    variable = _FAST_DDS_2_VARIABLE if has_version_2 else _FAST_DDS_3_VARIABLE
    return {variable: str(CONFIG / profile)}


def _is_configured(environment: Mapping[str, str]) -> bool:
    if any(environment.get(name) for name in _CONFIGURING_VARIABLES):
        return True
    return any(Path(name).exists() for name in _DEFAULT_FILES)


def _is_localhost_only(environment: Mapping[str, str]) -> bool:
    return (
        environment.get("ROS_LOCALHOST_ONLY") == "1"
        or environment.get("ROS_AUTOMATIC_DISCOVERY_RANGE") == "LOCALHOST"
    )
