"""The command that makes bags of nuScenes."""

import logging
from enum import Enum
from pathlib import Path
from typing import Annotated

from tqdm import tqdm
from typer import Argument, Option

from bev_perception.errors import PerceptionError

logger = logging.getLogger(__name__)


class Storage(str, Enum):
    MCAP = "mcap"
    SQLITE3 = "sqlite3"


def convert(
    root: Annotated[Path, Argument(help="The nuScenes folder, with samples/ and v1.0-*/ in it.")],
    output: Annotated[Path, Option("--output", "-o", help="The folder for the scenes' bags.")],
    version: Annotated[
        str | None, Option(help="Such as v1.0-mini.", show_default="the only one")
    ] = None,
    scenes: Annotated[str | None, Option(help="Names, between commas.", show_default="all")] = None,
    storage: Annotated[
        Storage, Option(help="Humble plays only sqlite3 out of the box.")
    ] = Storage.MCAP,
) -> None:
    """Turn nuScenes into a bag for each scene. Repeat it to resume."""
    from bev_perception.bags.writer import write_bag
    from bev_perception.datasets.nuscenes.convert import Release

    wanted, failed = (scenes or "").replace(",", " ").split(), []
    try:
        release = Release(root.expanduser(), version, wanted)
    except KeyError as error:
        raise PerceptionError(
            f"the tables in {root} do not fit together: {error} is unknown"
        ) from error
    for scene in tqdm(release.scenes, unit="scene"):
        if (bag := output.expanduser() / scene).exists():
            logger.info("Keeping %s, which exists", bag)
            continue
        try:
            messages, absent = release.messages(scene)
            write_bag(bag, messages, storage.name)
        except (PerceptionError, KeyError) as error:
            logger.warning("%s failed: %s", scene, error)
            failed.append(scene)
        else:
            if absent:
                logger.warning("%s lacks %d images of sweeps/: using the rest", scene, absent)
    if failed:
        raise PerceptionError(f"{len(failed)} of {len(release.scenes)} scenes were not converted")
