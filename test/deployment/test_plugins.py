"""The plugins in TensorRT's real registry and classes. No TensorRT engine calls them here."""

from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
from onnx import helper

from bev_perception.benchmark.stand_ins import made_frame, texture
from bev_perception.bevdet.detector import Detector
from bev_perception.compute.compiler import KERNEL_FOLDER
from bev_perception.compute.contract import recorded_calls
from bev_perception.compute.program import Program
from bev_perception.deployment.operators import (
    CONTRACTS,
    DOMAIN,
    as_attributes,
    attribute_types,
    dtype_of,
    node_name,
    tensor_shape,
)
from bev_perception.deployment.plugins import register, require_plugins
from bev_perception.deployment.reference import run_numpy
from bev_perception.errors import PerceptionError
from bev_perception.instances.detector import InstanceDetector
from bev_perception.ops.images.preprocess_pixels import preprocess_pixels
from bev_perception.pvn3d.bench.table_scene import rendered
from bev_perception.sensors.image import RawImage
from test import small_models
from test.pvn3d.scenes import Oracle

trt = pytest.importorskip("tensorrt_lean")
TYPES = {"float16": trt.float16, "float32": trt.float32, "int32": trt.int32}
each_operator = pytest.mark.parametrize("contract", CONTRACTS, ids=node_name)


@pytest.fixture(scope="module")
def examples(small_model):
    """For each operator, a call from a real pipeline, with the values that it then held."""
    register(trt)
    with recorded_calls(calls := []):
        detector = Detector.load(small_model(), 3, "onnxruntime")
        for index in range(2):
            detector.detect(made_frame(index, [small_models.SIZE] * 3), 0.05)
        Oracle.load(small_model("ycb"), "onnxruntime").estimate(rendered(Oracle.truth, (160, 120)))
        images = [RawImage(texture((150, 90), seed)) for seed in range(2)]
        for name in small_models.INSTANCE_CONFIGS:
            InstanceDetector.load(small_model(name), 1, "onnxruntime").detect_batch(images, 2, 0.05)
        pixels = np.random.default_rng(0).integers(0, 1 << 24, (2, 50, 70), np.int32)
        preprocess_pixels(
            Program(None), pixels, (32, 16), (40, 29), (3, 9), 0, (9, 8, 7), (2, 3, 4)
        )
    return {call.callee.name: call for call in calls}


def create(contract, attributes):
    """As TensorRT's parser would, which ends each text with a NUL."""
    fields = []
    for name, value in attributes.items():
        kind, data = {
            int: lambda x: ("INT32", np.int32([x])),
            float: lambda x: ("FLOAT32", np.float32([x])),
            str: lambda x: ("CHAR", np.frombuffer(x.encode() + b"\0", np.uint8)),
        }[type(value)](value)
        fields.append(trt.PluginField(name, data, getattr(trt.PluginFieldType, kind)))
    creator = trt.get_plugin_registry().get_creator(node_name(contract), "1", DOMAIN)
    return creator, creator.create_plugin(
        "layer", trt.PluginFieldCollection(fields), trt.TensorRTPhase.BUILD
    )


def tensors(buffers, kinds, half):
    """As a graph holds them."""
    return [
        each.view(dtype_of(kind, False)).reshape(tensor_shape(each)).astype(dtype_of(kind, half))
        for each, kind in zip(buffers, kinds, strict=True)
    ]


def descriptors(arrays):
    plain, dynamic = [], []
    for array in arrays:
        plain.append(each := trt.PluginTensorDesc())
        each.dims, each.type = trt.Dims(array.shape), TYPES[array.dtype.name]
        dynamic.append(trt.DynamicPluginTensorDesc())
        dynamic[-1].desc = each
    return plain, dynamic


def test_every_kernel_file_belongs_to_a_plugin_or_takes_bytes():
    used = {contract.function.__module__.rpartition(".")[2] for contract in CONTRACTS}
    of_torch_engine = {"dense", "stem", "junction"}
    others = {
        "preprocess",
        "sort_votes",
        "convert_colour",
        "undistort",
        "reproject",
    } | of_torch_engine
    assert {file.stem for file in KERNEL_FOLDER.glob("*.cu")} - used == others


def test_registering_twice_is_harmless_and_a_missing_plugin_is_named():
    for _ in range(2):
        register(trt)
    ours = [c.name for c in trt.get_plugin_registry().all_creators if c.plugin_namespace == DOMAIN]
    assert sorted(ours) == sorted(map(node_name, CONTRACTS))
    nodes = [helper.make_node(name, [], [], domain=DOMAIN) for name in ("BevTopK", "BevLater")]
    require_plugins(trt, nodes[:1])
    with pytest.raises(PerceptionError, match="no plugin BevLater in"):
        require_plugins(trt, nodes)


def test_a_missing_or_damaged_field_is_named(examples):
    contract = examples["BallQuery"].callee
    with pytest.raises(PerceptionError, match="BevBallQuery lacks a valid 'radius'"):
        create(contract, {"neighbours": 4})
    with pytest.raises(PerceptionError, match="BevTopK lacks a valid 'segments'"):
        create(examples["TopK"].callee, {"k": 4, "segments": "[1,"})


@each_operator
def test_fields_survive_a_round_trip_and_the_contract_holds(examples, contract, monkeypatch):
    call = examples[contract.name]
    assert [each.dtype for each in call.inputs if not each.dtype.names] == [
        dtype_of(kind, False)
        for kind, each in zip(contract.input_kinds, call.inputs, strict=True)
        if not each.dtype.names
    ]
    attributes = as_attributes(contract, call.settings | {"fp16": True})
    creator, built = create(contract, attributes)
    assert [field.name for field in creator.field_names] == list(attribute_types(contract))
    stored = built.clone().get_fields_to_serialize()
    plugin = creator.create_plugin("layer", stored, trt.TensorRTPhase.RUNTIME).attach_to_context(
        None
    )
    assert plugin._attributes == pytest.approx(attributes)

    inputs, outputs = (
        tensors(call.inputs, contract.input_kinds, True),
        tensors(call.outputs, contract.gives, True),
    )
    plain, dynamic = descriptors(inputs + outputs)
    assert plugin.num_outputs == len(outputs)
    assert plugin.get_output_data_types([]) == [each.type for each in plain[len(inputs) :]]
    assert plugin._launches([x.shape for x in inputs]).output_shapes == [x.shape for x in outputs]
    assert plugin.get_workspace_size(dynamic[: len(inputs)], dynamic[len(inputs) :]) % 256 == 0

    # Only the builder asks about formats, and the lean runtime lacks their type.
    monkeypatch.setattr(trt, "TensorFormat", SimpleNamespace(LINEAR=0), raising=False)
    for position, wanted in enumerate(plain):
        for kind, layout in product(TYPES.values(), range(2)):
            offer = {position: SimpleNamespace(desc=SimpleNamespace(type=kind, format=layout))}
            accepted = plugin.supports_format_combination(position, offer, len(inputs))
            assert accepted == (kind == wanted.type and layout == 0)


def test_shapes_must_be_fixed(examples, monkeypatch):
    """Only TensorRT's builder can make the expressions of shapes, so these stand in for them."""

    def side(size):
        return SimpleNamespace(is_constant=lambda: size > 0, get_constant_value=lambda: size)

    monkeypatch.setattr(trt, "DimsExprs", tuple)
    _, plugin = create(examples["FarthestPoints"].callee, {"samples": 9})
    builder = SimpleNamespace(constant=int)
    assert plugin.get_output_shapes([[*map(side, (2, 50, 3))]], [], builder) == [(2, 9), (2, 9, 3)]
    with pytest.raises(PerceptionError, match="BevFarthestPoints needs inputs of fixed shapes"):
        plugin.get_output_shapes([[*map(side, (2, 0, 3))]], [], builder)


@pytest.mark.gpu
@pytest.mark.parametrize("half", [False, True])
@each_operator
def test_enqueue_equals_the_numpy_form(gpu, examples, contract, half):
    call, program = examples[contract.name], Program(gpu)
    attributes = as_attributes(contract, call.settings | {"fp16": half})
    plugin = create(contract, attributes)[1].attach_to_context(None)
    expected = run_numpy(
        contract, attributes, inputs := tensors(call.inputs, contract.input_kinds, half)
    )
    (sources, wide), (targets, wide_targets) = descriptors(inputs), descriptors(expected)
    workspace = program.constant(np.full(plugin.get_workspace_size(wide, wide_targets), 77, "u1"))
    buffers = [[program.constant(x) for x in inputs], [program.constant(0 * x) for x in expected]]
    addresses = [[buffer.pointer for buffer in each] for each in buffers]

    plugin.on_shape_change(sources, targets)
    # Captured, which shows that it keeps to the stream that it is given, and never waits.
    program.add(
        lambda: plugin.enqueue(sources, targets, *addresses, workspace.pointer, gpu.stream_handle)
    )
    program.prepare()
    for _ in range(2):
        program.run()
    for buffer, values in zip(buffers[1], expected, strict=True):
        actual, limit = program.read(buffer), 2e-3 if values.dtype == np.float16 else 1e-4
        assert values.any()
        if values.dtype.kind == "i":
            np.testing.assert_array_equal(actual, values)
        else:
            close = np.isclose(actual, values, limit, limit, equal_nan=True)
            assert close.mean() >= (0.99 if contract.name == "Normals" else 1)  # Its ties are open.
