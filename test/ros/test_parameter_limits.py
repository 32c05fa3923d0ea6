"""Parameter files that are too large, or that set up several robots."""

import pytest
import yaml

from bev_perception.errors import PerceptionError
from bev_perception.ros.limited_yaml import LARGEST_BYTES, MOST_LEVELS, load_limited
from bev_perception.ros.parameter_file import named_model, read_parameters

DOUBLINGS = "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(20))
CHAIN = "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(MOST_LEVELS))


def written(folder, sections):
    tree = {name: {"ros__parameters": values} for name, values in sections.items()}
    (folder / "p.yaml").write_text(yaml.safe_dump(tree, sort_keys=False))
    return folder / "p.yaml"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        pytest.param("#" * (LARGEST_BYTES + 1), "1 MiB", id="long"),
        pytest.param("[" * (MOST_LEVELS + 1) + "]" * (MOST_LEVELS + 1), "32 levels", id="deep"),
        pytest.param("&a [*a]", "32 levels", id="circular"),
        pytest.param("a0: &a0 []\n" + CHAIN, "32 levels", id="chained"),
        pytest.param("a0: &a0 1\n" + DOUBLINGS, "20000 values", id="doubled"),
        pytest.param("day: 2025-13-40", "not valid YAML", id="date"),
    ],
)
def test_a_file_past_a_limit_is_refused(tmp_path, text, cause):
    (tmp_path / "p.yaml").write_text(text)
    with pytest.raises(PerceptionError, match=rf"p\.yaml .*{cause}"):
        load_limited(tmp_path / "p.yaml")


@pytest.mark.parametrize("text", ["[" * MOST_LEVELS + "]" * MOST_LEVELS, "[&a {b: 1}, {<<: *a}]"])
def test_a_file_within_the_limits_is_read(tmp_path, text):
    (tmp_path / "p.yaml").write_text(text)
    assert load_limited(tmp_path / "p.yaml") == yaml.safe_load(text)


@pytest.mark.parametrize(
    "names",
    [("/a/n", "/b/n"), ("/a/**", "/b/**"), ("/a/n", "/b/*"), ("/**/a/n", "/**/b/n"), ("n", "/b/n")],
)
def test_two_robots_are_refused_unless_they_are_alike(tmp_path, names):
    one, other = names
    path = written(tmp_path, {"/**": {"z": 0}, one: {"x": 1}, other: {"y": 2}})
    with pytest.raises(PerceptionError, match=r"/n and .*/b/.*n differently"):
        read_parameters(path, "n", "xyz")
    path = written(tmp_path, {"/**": {"z": 0}, one: {"x": 1}, other: {"x": 1}})
    assert read_parameters(path, "n", "xyz") == {"z": 0, "x": 1}


@pytest.mark.parametrize("wide", ["/**", "/**/n", "/*/n", "/a/**", "/a/*", "a/n"])
def test_one_robots_sections_are_merged_and_no_others(tmp_path, wide):
    others = {"/lidar/**": {"rpm": 600, "x": 9}, "/b/driver": {"x": 9}}
    path = written(tmp_path, {wide: {"x": 1, "y": 1}, "/a/n": {"y": 2}} | others)
    assert read_parameters(path, "n", "xy") == {"x": 1, "y": 2}


def test_two_robots_models_are_refused(tmp_path):
    path = written(tmp_path, {"/a/pvn3d": {"model": "one"}, "/b/pvn3d": {"model": "two"}})
    with pytest.raises(PerceptionError, match="/a/pvn3d and /b/pvn3d"):
        named_model(path, "bevdet4d")
