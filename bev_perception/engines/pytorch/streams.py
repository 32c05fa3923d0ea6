"""Spreads a graph's small layers over streams, so that independent ones fill the GPU together."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

LANES = 4
START = "start of the graph"
LARGEST_SMALL = 1 << 20
"""Values. A larger layer fills the GPU alone, and would keep memory for each lane that it used."""


class Place(NamedTuple):
    lane: int
    awaited: list[str]
    """Its inputs from other lanes. START is on lane 0, and stands for the graph's own inputs."""


def places(
    layers: Iterable[tuple[str, Collection[str]]], sizes: Mapping[str, int]
) -> dict[str, Place]:
    """For each layer's output and inputs, in order. `sizes` are those of the outputs."""
    placed, last_outputs = {START: Place(0, [])}, [START] + [""] * (LANES - 1)
    idle_first = list(range(1, LANES))
    for output, inputs in layers:
        sources = {name: placed[name].lane for name in inputs if name in placed} or {START: 0}
        continued = [lane for name, lane in sources.items() if last_outputs[lane] == name]
        lane = 0 if sizes[output] > LARGEST_SMALL else min(continued, default=idle_first[0])
        idle_first.sort(key=lane.__eq__)
        placed[output] = Place(lane, [name for name in sources if sources[name] != lane])
        last_outputs[lane] = output
    return placed
