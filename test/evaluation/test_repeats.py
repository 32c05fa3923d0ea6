import shutil

import pytest

from bev_perception.errors import PerceptionError
from bev_perception.evaluation.repeats import without_repeats


def bag(folder, *contents):
    folder.mkdir()
    for index, content in enumerate(contents):
        (folder / f"drive_{index}.mcap").write_text(content)
    return folder


def test_a_recording_counts_once_under_any_name(tmp_path):
    first, other, absent = bag(tmp_path / "a", "one"), bag(tmp_path / "b", "two"), tmp_path / "c"
    (tmp_path / "link").symlink_to(first)
    copy = shutil.copytree(first, tmp_path / "copy")
    repeats = [first, tmp_path / "link", other / "../a", first / "drive_0.mcap", copy]
    assert without_repeats([first, absent, *repeats, other]) == [first, absent, other]


def test_a_part_of_a_recording_beside_the_whole_is_refused(tmp_path):
    split = bag(tmp_path / "a", "one", "two")
    parts = sorted(split.iterdir())
    assert without_repeats(parts) == parts
    with pytest.raises(PerceptionError, match=r"drive_1\.mcap is given twice"):
        without_repeats([split, parts[1]])
