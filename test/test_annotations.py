"""Python 3.14 evaluates annotations only on demand, but older ones do so at import."""

import ast
import inspect
from importlib import import_module
from pathlib import Path

import pytest

from bev_perception.deployment.operators import CONTRACTS
from bev_perception.errors import UnavailableError

ROOT = Path(__file__).parents[1]


def definitions(owner, module):
    """Yield a module or class, and the functions and classes that it defines."""
    yield owner
    for member in list(vars(owner).values()):
        member = getattr(member, "fget", None) or getattr(member, "__func__", member)
        if getattr(member, "__module__", None) != module.__name__:
            continue
        if inspect.isclass(member):
            yield from definitions(member, module)
        elif inspect.isfunction(member):
            yield member


def test_every_annotation_can_be_evaluated():
    checked = 0
    for file in sorted((ROOT / "bev_perception").rglob("[a-z]*.py")):
        source = file.read_text()
        ast.parse(source, feature_version=(3, 10))
        if "from __future__ import annotations" in source:
            continue
        try:
            module = import_module(".".join(file.relative_to(ROOT).with_suffix("").parts))
        except (ImportError, UnavailableError):  # An optional library is absent.
            continue
        for definition in definitions(module, module):
            try:
                checked += len(inspect.get_annotations(definition))
            except (NameError, TypeError) as error:
                pytest.fail(f"{file}: {definition}: {error}")
    assert checked > 2000


def test_no_operator_postpones_the_annotations_that_type_its_attributes():
    for contract in CONTRACTS:
        module = inspect.getmodule(contract.function)
        assert "annotations" not in vars(module), f"{module.__name__} would export numbers as text"
