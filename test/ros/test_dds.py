from pathlib import Path

import pytest

from bev_perception.ros.dds import SEGMENT_BYTES, profile_variables


@pytest.mark.parametrize(
    ("environment", "udp"),
    [
        ({}, True),
        ({"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET", "ROS_LOCALHOST_ONLY": "0"}, True),
        ({"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}, False),
        ({"ROS_LOCALHOST_ONLY": "1"}, False),
    ],
)
def test_the_profile_never_widens_a_localhost_setting(environment, udp):
    [profile] = set(profile_variables(environment).values())
    assert ("UDPv4" in Path(profile).read_text()) == udp
    assert f"<segment_size>{SEGMENT_BYTES}<" in Path(profile).read_text()


def test_each_release_gets_the_variable_that_it_reads():
    assert [*profile_variables({"ROS_DISTRO": "jazzy"})] == ["FASTRTPS_DEFAULT_PROFILES_FILE"]
    assert [*profile_variables({"ROS_DISTRO": "lyrical"})] == ["FASTDDS_DEFAULT_PROFILES_FILE"]


def test_a_users_own_profile_stands(tmp_path, monkeypatch):
    assert not profile_variables({"FASTRTPS_DEFAULT_PROFILES_FILE": "mine.xml"})
    assert not profile_variables({"FASTDDS_DEFAULT_PROFILES_FILE": "mine.xml"})
    monkeypatch.chdir(tmp_path)
    Path("DEFAULT_FASTDDS_PROFILES.xml").touch()
    assert not profile_variables({})
