"""Which of a ledger's faults end the work on a recording, and how the rest are listed."""

from collections.abc import Sequence

from bev_perception.errors import PerceptionError
from bev_perception.sensors.ledger import Ledger


def refuse_misconfigured(source: object, ledger: Ledger, after_sets: int = 3) -> None:
    """Results without a camera that never worked would pass for those of the whole rig."""
    sets = ledger.sets()
    for account in ledger.cameras if sets.published + sets.dropped >= after_sets else ():
        if account.misconfigured and not account.used:
            raise PerceptionError(f"{source}: {account.fault}")


def final_problems(source: object, ledger: Ledger, earlier: Sequence[str] = ()) -> list[str]:
    """What went wrong, with counts. Raises it if the rig did not work."""
    refuse_misconfigured(source, ledger, after_sets=0)
    sets, counts = ledger.snapshot()
    problems = [*earlier, *(f"{problem} ({count}x)" for problem, count in counts.items())]
    if not sets.published:
        raise PerceptionError("\n  ".join([f"{source} gave no frame:", *problems]))
    return problems
