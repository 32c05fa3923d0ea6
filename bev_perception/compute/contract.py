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
    """A tensor's element type. Structures and bytes count as the 32-bit words that they fill."""

    REAL = "real"
    """The program's type of feature maps."""
    FLOAT = "float32"
    INT = "int32"


REAL = Kind.REAL
FLOAT = Kind.FLOAT
INT = Kind.INT


class Contract(NamedTuple):
    """An operator's function, with the kinds of the tensors that it takes and gives."""

    function: Callable[..., Any]
    """The function, which takes a program, then its buffers, and then its settings."""
    takes: Sequence[Kind | list[Kind]]
    """The kind of each buffer parameter. A list stands for a parameter that is a list of them."""
    gives: Sequence[Kind]
    """The kind of each buffer that is returned."""

    @property
    def name(self) -> str:
        """The function's name in CamelCase, such as "TopK"."""
        return self.function.__name__.title().replace("_", "")

    @property
    def input_kinds(self) -> list[Kind]:
        """The kind of each input buffer, in one flat list."""
        return _flattened(self.takes)

    @property
    def settings(self) -> list[inspect.Parameter]:
        """The function's parameters that follow the program and the buffers."""
        _program, *parameters = inspect.signature(self.function).parameters.values()
        return parameters[len(self.takes) :]

    def add(
        self, program: Program, inputs: Sequence[Any], settings: Mapping[str, Any]
    ) -> list[Any]:
        """Add the operator to a program. Both its inputs and its outputs are flat lists."""
        remaining = iter(inputs)
        arguments = []
        for taken in self.takes:
            if isinstance(taken, list):
                arguments.append([next(remaining) for _ in taken])
            else:
                arguments.append(next(remaining))
        outputs = self.function(program, *arguments, **settings)
        return _flattened([outputs])


class Call(NamedTuple):
    """One addition of an operator or a stage to a program."""

    callee: Any
    """The operator's `Contract`, or the `Stage`."""
    inputs: list[Buffer]
    settings: dict[str, Any]
    outputs: list[Buffer]


_calls: ContextVar[list[Call] | None] = ContextVar("calls", default=None)


@contextmanager
def recorded_calls(calls: list[Call] | None) -> Iterator[None]:
    """Append to `calls` each operator and stage that this thread adds to any program.

    Passing None suspends the recording instead.
    """
    token = _calls.set(calls)
    try:
        yield
    finally:
        _calls.reset(token)


def record(call: Call) -> None:
    """Append a call to the list of the enclosing `recorded_calls`, if there is one."""
    calls = _calls.get()
    if calls is not None:
        calls.append(call)


def operator(
    takes: Sequence[Kind | list[Kind]], gives: Sequence[Kind]
) -> Callable[[Callable[Arguments, Outputs]], Callable[Arguments, Outputs]]:
    """Declare a function an operator: it gets a `contract` attribute, and records its calls."""

    def decorate(function: Callable[Arguments, Outputs]) -> Callable[Arguments, Outputs]:
        contract = Contract(function, takes, gives)

        @wraps(function)
        def add_and_record(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Outputs:
            with recorded_calls(None):  # The operators that it uses are part of it.
                outputs = function(*arguments, **keywords)
            bound = inspect.signature(function).bind(*arguments, **keywords)
            _program, *named_arguments = bound.arguments.items()
            buffers = [value for _, value in named_arguments[: len(takes)]]
            settings = dict(named_arguments[len(takes) :])
            record(Call(contract, _flattened(buffers), settings, _flattened([outputs])))
            return outputs

        add_and_record.__dict__["contract"] = contract
        return add_and_record

    return decorate


def _flattened(items: Sequence[Any]) -> list[Any]:
    """Return the items, with each list or tuple among them replaced by its elements."""
    flat: list[Any] = []
    for item in items:
        if isinstance(item, list | tuple):
            flat.extend(item)
        else:
            flat.append(item)
    return flat
