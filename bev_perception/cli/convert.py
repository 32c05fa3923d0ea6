"""The command that makes bags of nuScenes."""

import logging
from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bev_perception.errors import PerceptionError
from bev_perception.progress import progress_bar

logger = logging.getLogger(__name__)


class Storage(str, Enum):
    MCAP = "mcap"
    SQLITE3 = "sqlite3"


def convert(
    root: Annotated[Path, Argument(help="The nuScenes folder, with samples/ and v1.0-*/ in it.")],
    output: Annotated[Path, Option("--output", "-o", help="Write the bags into this folder.")],
    version: Annotated[
        str | None,
        Option(help="Convert this release, such as v1.0-mini.", show_default="the only one"),
    ] = None,
    scenes: Annotated[
        str | None,
        Option(help="Convert the scenes of these names, between commas.", show_default="all"),
    ] = None,
    storage: Annotated[
        Storage, Option(help="The format of the bags. Humble plays only sqlite3 out of the box.")
    ] = Storage.MCAP,
) -> None:
    """Turn nuScenes into a bag for each scene. Repeat the command to resume.

    Example: bev-perception convert NUSCENES -o bags
    """
    from bev_perception.bags.writer import write_bag
    from bev_perception.datasets.nuscenes.convert import Release

    wanted = (scenes or "").replace(",", " ").split()
    try:
        release = Release(root.expanduser(), version, wanted)
    except KeyError as error:
        raise PerceptionError(
            f"the tables in {root} do not fit together: {error} is unknown"
        ) from error
    failed = []
    for scene in progress_bar(release.scenes, unit="scene"):
        bag = output.expanduser() / scene
        if bag.exists():
            logger.info("Keeping %s, which exists", bag)
            continue
        try:
            messages, absent = release.messages(scene)
            write_bag(bag, messages, storage.name)
        except (PerceptionError, KeyError) as error:
            logger.warning("%s failed: %s", scene, error)
            failed.append(scene)
            continue
        if absent:
            logger.warning("%s lacks %d images of sweeps/: using the rest", scene, absent)
    if failed:
        raise PerceptionError(f"{len(failed)} of {len(release.scenes)} scenes were not converted")
