"""Gives Fast DDS buffers that hold a set of raw images, unless the user has configured it."""

from collections.abc import Mapping
from pathlib import Path

CONFIG = Path(__file__).parents[1] / "config"
SEGMENT_BYTES = 28 << 20
"""Of shared memory, that the profiles give each process."""
_FAST_DDS_2, _FAST_DDS_3 = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"
_DEFAULT_FILES = "DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml"


def profile_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """What to add to the environment before rclpy starts."""
    users_own = _FAST_DDS_2, _FAST_DDS_3, "FASTDDS_BUILTIN_TRANSPORTS"
    if any(map(environment.get, users_own)) or any(Path(name).exists() for name in _DEFAULT_FILES):
        return {}
    # A UDP transport of ours would reach past the one that ROS restricts to this host.
    local = environment.get("ROS_LOCALHOST_ONLY") == "1" or (
        environment.get("ROS_AUTOMATIC_DISCOVERY_RANGE") == "LOCALHOST"
    )
    profile = CONFIG / ("fastdds_localhost.xml" if local else "fastdds.xml")
    # Given both variables, Kilted loads the file twice and reports errors.
    version_2 = environment.get("ROS_DISTRO") in ("humble", "iron", "jazzy")
    return {_FAST_DDS_2 if version_2 else _FAST_DDS_3: str(profile)}
