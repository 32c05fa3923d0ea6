from hypothesis import given
from hypothesis import strategies as st

from bev_perception.engines.pytorch.streams import LARGEST_SMALL, START, STREAM_COUNT, place_layers


@given(st.randoms(), st.integers(1, 40))
def test_each_layer_comes_after_its_inputs_and_large_ones_keep_to_one_stream(random, count):
    names = ["input", "weights", *map(str, range(count))]
    layers = {name: random.sample(names[:i], 2) for i, name in enumerate(names) if i > 1}
    sizes = {name: random.choice([1, 1, LARGEST_SMALL + 1]) for name in layers}
    placed, earlier = place_layers(layers.items(), sizes), {START: {START}}
    streams = [{START}] + [set() for _ in range(1, STREAM_COUNT)]
    for name, inputs in layers.items():
        stream, awaited = placed[name]
        streams[stream] = earlier[name] = streams[stream].union({name}, *map(earlier.get, awaited))
        assert {START, *inputs} - {"input", "weights"} <= earlier[name]
        assert stream == 0 or sizes[name] == 1
    used = {place.stream for place in placed.values()}
    assert used == set(range(len(used)))


def test_small_branches_run_side_by_side():
    layers = [("x", ["input"]), *((name, ["x"]) for name in "abc"), ("d", "c"), ("y", "abd")]
    placed = place_layers(layers, dict.fromkeys("xabcdy", 1))
    assert [placed[name].stream for name in "xabcdy"] == [0, 0, 1, 2, 2, 0]
    assert placed["y"].awaited == ["b", "d"]
