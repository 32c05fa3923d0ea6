"""What users are told when an optional dependency cannot be imported."""

import importlib

import pytest

from bev_perception import extras
from bev_perception.errors import PerceptionError


def test_a_package_that_does_not_load_is_not_called_missing(tmp_path, monkeypatch):
    (tmp_path / "unlinked.py").write_text("raise ImportError('libusb-1.0.so.0: cannot open')")
    monkeypatch.syspath_prepend(tmp_path)
    with (
        pytest.raises(PerceptionError, match=r"does not load: libusb-1\.0\.so\.0"),
        extras.installed_by(extras.OPEN3D),
    ):
        importlib.import_module("unlinked")
