"""Validated, immutable records: settings and model metadata."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from bev_perception.errors import PerceptionError


class Record(BaseModel):
    """A frozen set of fields, which refuses unknown names, infinities and NaN."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


AnyRecord = TypeVar("AnyRecord", bound=Record)


def validated(record_type: type[AnyRecord], values: Any, source: object) -> AnyRecord:
    """Build a record from a user's values, or raise an error that names each field at fault.

    The message begins with `source`, which says where the values came from.
    """
    try:
        return record_type.model_validate(values)
    except ValidationError as error:
        faults = [_describe_fault(record_type, fault) for fault in error.errors()]
        raise PerceptionError(f"{source}: {'; '.join(faults)}") from error


def _describe_fault(record_type: type[Record], fault: Mapping[str, Any]) -> str:
    """Put one of pydantic's errors into words, after the dotted path of its field if it has one."""
    if fault["type"] == "extra_forbidden":
        problem = _describe_unknown_name(record_type, str(fault["loc"][-1]))
    else:
        problem = fault["msg"]
    field_path = ".".join(map(str, fault["loc"]))
    return f"{field_path}: {problem}" if field_path else problem


def _describe_unknown_name(record_type: type[Record], name: str) -> str:
    if similar := get_close_matches(name.lower(), record_type.model_fields, n=1):
        return f"unknown name (did you mean {similar[0]}?)"
    return "unknown name"
