"""Validated, immutable records: settings and model metadata."""

from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from bev_perception.errors import PerceptionError


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


AnyRecord = TypeVar("AnyRecord", bound=Record)


def validated(kind: type[AnyRecord], values: Any, source: object) -> AnyRecord:
    """Build a record from a user's values, or name each field at fault."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        faults = (
            f"{'.'.join(map(str, fault['loc']))}: ".removeprefix(": ")
            + (_unknown(kind, fault["loc"]) if fault["type"] == "extra_forbidden" else fault["msg"])
            for fault in error.errors()
        )
        raise PerceptionError(f"{source}: {'; '.join(faults)}") from error


def _unknown(kind: type[Record], place: tuple[object, ...]) -> str:
    close = get_close_matches(str(place[-1]).lower(), kind.model_fields, n=1)
    return f"unknown name (did you mean {close[0]}?)" if close else "unknown name"
