"""What an operator takes and gives, and a record of the calls that build a program."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

from bev_perception.compute.program import Buffer, Program

Arguments = ParamSpec("Arguments")
Outputs = TypeVar("Outputs")


class Kind(Enum):
    """Of a tensor. Structures and bytes count as the 32-bit words that they fill."""

    REAL = "real"
    """The program's type of feature maps."""
    FLOAT = "float32"
    INT = "int32"


REAL, FLOAT, INT = Kind


class Contract(NamedTuple):
    """After the program, the function takes its buffers or lists of them, and then its settings."""

    function: Callable[..., Any]
    takes: Sequence[Kind | list[Kind]]
    gives: Sequence[Kind]

    @property
    def name(self) -> str:
        return self.function.__name__.title().replace("_", "")

    @property
    def input_kinds(self) -> list[Kind]:
        return _flat(self.takes)

    @property
    def settings(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function).parameters.values())[1 + len(self.takes) :]

    def add(
        self, program: Program, inputs: Sequence[Any], settings: Mapping[str, Any]
    ) -> list[Any]:
        """From a flat list of inputs to one of outputs."""
        rest = iter(inputs)
        grouped = [
            [next(rest) for _ in k] if isinstance(k, list) else next(rest) for k in self.takes
        ]
        return _flat([self.function(program, *grouped, **settings)])


class Call(NamedTuple):
    callee: Any
    """A `Contract`, or a `Stage`."""
    inputs: list[Buffer]
    settings: dict[str, Any]
    outputs: list[Buffer]


_calls: ContextVar[list[Call] | None] = ContextVar("calls", default=None)


@contextmanager
def recorded_calls(calls: list[Call] | None) -> Iterator[None]:
    """Append each operator and stage that this thread adds to any program."""
    token = _calls.set(calls)
    try:
        yield
    finally:
        _calls.reset(token)


def record(call: Call) -> None:
    if (calls := _calls.get()) is not None:
        calls.append(call)


def operator(
    takes: Sequence[Kind | list[Kind]], gives: Sequence[Kind]
) -> Callable[[Callable[Arguments, Outputs]], Callable[Arguments, Outputs]]:
    """Gives the function a `contract`."""

    def decorate(function: Callable[Arguments, Outputs]) -> Callable[Arguments, Outputs]:
        contract = Contract(function, takes, gives)

        @wraps(function)
        def add(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Outputs:
            with recorded_calls(None):  # The operators that it uses are part of it.
                outputs = function(*arguments, **keywords)
            _, *given = inspect.signature(function).bind(*arguments, **keywords).arguments.items()
            inputs = _flat([value for _, value in given[: len(takes)]])
            record(Call(contract, inputs, dict(given[len(takes) :]), _flat([outputs])))
            return outputs

        add.__dict__["contract"] = contract
        return add

    return decorate


def _flat(items: Sequence[Any]) -> list[Any]:
    return [each for item in items for each in (item if isinstance(item, list | tuple) else [item])]
