"""The demo's bag, which a later demo may replace since its seed can make it again."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from bev_perception.atomic import finished_entries, written_atomically
from bev_perception.bags.writer import write_bag
from bev_perception.errors import PerceptionError
from bev_perception.messages.sensors import Entry
from bev_perception.simulation.driving.settings import DriveSettings

_SETTINGS_FILE = "simulation.json"
_TELLTALE_FIELDS = {"seed", "seconds", "rate", "cameras", "turn_radius"}
"""The fields that a settings file must spell out to count as a demo's."""


def is_demo_bag(folder: Path) -> bool:
    """Tell whether a demo recorded this folder."""
    with suppress(OSError, ValueError):
        settings = DriveSettings.model_validate_json((folder / _SETTINGS_FILE).read_bytes())
        return settings.model_fields_set >= _TELLTALE_FIELDS
    return False


def write_demo_bag(folder: Path, settings: DriveSettings, messages: Iterable[Entry]) -> None:
    """Write the bag, in place of an earlier demo's if that holds nothing of the user's."""
    demo_file_names = {_SETTINGS_FILE, "metadata.yaml", f"{folder.name}.mcap"}
    for file in finished_entries(folder):
        if file.name not in demo_file_names:
            raise PerceptionError(f"{file} is not the demo's: move it, or choose another --out")
    with written_atomically(folder) as draft:
        write_bag(draft, messages)
        (draft / _SETTINGS_FILE).write_text(settings.model_dump_json(indent=2))
        for name in demo_file_names:
            (folder / name).unlink(missing_ok=True)
