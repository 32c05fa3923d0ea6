"""Decides which of a ledger's faults end the work on a recording, and lists the rest."""

from collections.abc import Sequence

from bev_perception.errors import PerceptionError
from bev_perception.sensors.ledger import Ledger


def refuse_misconfigured(source: object, ledger: Ledger, after_sets: int = 3) -> None:
    """Raise the fault of a camera that has never worked, once that many sets have been tried.

    Results without that camera would pass for those of the whole rig.
    """
    sets = ledger.sets()
    if sets.published + sets.dropped < after_sets:
        return
    for camera in ledger.cameras:
        if camera.misconfigured and not camera.used:
            raise PerceptionError(f"{source}: {camera.fault}")


def final_problems(source: object, ledger: Ledger, earlier: Sequence[str] = ()) -> list[str]:
    """Return the earlier problems and the ledger's, or raise them if the rig did not work."""
    refuse_misconfigured(source, ledger, after_sets=0)
    sets, counts = ledger.snapshot()
    problems = [*earlier, *(f"{problem} ({count}x)" for problem, count in counts.items())]
    if not sets.published:
        raise PerceptionError("\n  ".join([f"{source} gave no frame:", *problems]))
    return problems
