"""The choice of a stream for each layer, so that small, independent ones fill the GPU together."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

STREAM_COUNT = 4
MAIN_STREAM = 0
START = "start of the graph"
"""The name that stands for all of the graph's own inputs, which are ready on the main stream."""
LARGEST_SMALL = 1 << 20
"""The most output values of a layer that may leave the main stream.

A larger layer fills the GPU alone, and would keep memory for each stream that it used.
"""


class Place(NamedTuple):
    """Where a layer runs, and what it must wait for there."""

    stream: int
    awaited: list[str]
    """The names of its inputs that come from other streams."""


def place_layers(
    layers: Iterable[tuple[str, Collection[str]]], sizes: Mapping[str, int]
) -> dict[str, Place]:
    """Choose a stream for each layer, and return its place under the name of its output.

    `layers` gives each layer's output and inputs, in the order in which they run. `sizes` gives the
    number of values in each output. A small layer continues a stream whose last output it reads. If
    there is none, it takes the side stream that has been idle for longest.
    """
    places = {START: Place(MAIN_STREAM, [])}
    last_outputs = {MAIN_STREAM: START}
    longest_idle_first = list(range(1, STREAM_COUNT))
    for output, inputs in layers:
        input_streams = {name: places[name].stream for name in inputs if name in places}
        if not input_streams:
            input_streams = {START: MAIN_STREAM}
        continuable = [
            source for name, source in input_streams.items() if last_outputs[source] == name
        ]

        if sizes[output] > LARGEST_SMALL:
            stream = MAIN_STREAM
        elif continuable:
            stream = min(continuable)
        else:
            stream = longest_idle_first[0]

        awaited = [name for name, source in input_streams.items() if source != stream]
        places[output] = Place(stream, awaited)
        last_outputs[stream] = output
        if stream != MAIN_STREAM:
            longest_idle_first.remove(stream)
            longest_idle_first.append(stream)
    return places
