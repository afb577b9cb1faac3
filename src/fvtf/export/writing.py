"""A traced array as an ONNX file."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from fvtf.errors import ConfigError
from fvtf.extras import needs_extra
from fvtf.tracing import CONSTANT, INPUT, NETWORK, Traced

OPSET, IR_VERSION = 18, 10
MAX_BYTES = 3 * 2**29  # of tables in the graph's own file, which cannot pass 2 GiB
SMALL = 1024  # bytes. Such constants stay in it, as shapes must.
TRACED = 7  # rows of the example that PyTorch follows
ADVICE = "A network must use operations that ONNX has, score each row by itself, and not branch on a tensor's values."


def write(inputs: list[Traced], scores: Traced, path: Path) -> None:
    """Tables that are too large for one file go to a second one beside it."""
    nodes, constants = [], {}
    for step in _steps(scores):
        name, sources = _name(step), [_name(each) for each in step.inputs]
        if step.operator == CONSTANT:
            constants[name] = step.example
        elif step.operator == NETWORK:
            graph = onnx.compose.add_prefix_graph(_converted(step), f"{name}/")
            constants |= {each.name: numpy_helper.to_array(each) for each in graph.initializer}
            nodes += [_copy(source, each.name) for source, each in zip(sources, graph.input, strict=True)]
            nodes += [*graph.node, _copy(graph.output[0].name, name)]
        elif step.operator != INPUT:
            attributes = {key: _type(value) if key == "to" else value for key, value in step.attributes.items()}
            nodes.append(helper.make_node(step.operator, sources, [name], **attributes))
    nodes.append(_copy(_name(scores), "score"))
    graph = helper.make_graph(nodes, "fvtf", [_port(_name(each), each) for each in inputs], [_port("score", scores)])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)
    apart = sum(array.nbytes for array in constants.values()) > MAX_BYTES
    for name, array in constants.items():
        tensor = model.graph.initializer.add(name=name, data_type=_type(array.dtype), dims=array.shape)
        if apart and array.nbytes > SMALL:
            _put_apart(tensor, array, path.with_name(f"{path.name}.data"))
        else:
            tensor.raw_data = array.tobytes()
    path.write_bytes(model.SerializeToString())


def _steps(last: Traced) -> list[Traced]:
    """All that it depends on, each after its inputs."""
    found, waiting = {}, [last]
    while waiting:
        if (step := waiting.pop()).number not in found:
            found[step.number] = step
            waiting += step.inputs
    return [found[number] for number in sorted(found)]


def _name(step: Traced) -> str:
    return step.attributes["name"] if step.operator == INPUT else f"{step.operator}_{step.number}"


def _type(dtype: np.dtype) -> Any:
    return helper.np_dtype_to_tensor_dtype(dtype)


def _port(name: str, step: Traced) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _type(step.dtype), ["rows", *step.shape[1:]])


def _copy(source: str, name: str) -> onnx.NodeProto:
    return helper.make_node("Identity", [source], [name])


def _put_apart(tensor: onnx.TensorProto, array: np.ndarray, path: Path) -> None:
    with open(path, "ab") as file:
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, value in (("location", path.name), ("offset", file.tell()), ("length", array.nbytes)):
            tensor.external_data.add(key=key, value=str(value))
        array.tofile(file)


def _converted(step: Traced) -> onnx.GraphProto:
    """By PyTorch's exporter, which takes many seconds."""
    with needs_extra("export"):
        import onnxscript  # noqa: F401
        import torch
        from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    examples = [torch.from_numpy(each.example.repeat(TRACED, 0)) for each in step.inputs]
    rows = torch.export.Dim("rows")
    try:
        with warnings.catch_warnings(action="ignore"):  # they are about the exporter's own workings
            program = torch.onnx.export(
                step.attributes["module"],
                (examples,),
                dynamic_shapes=([{0: rows} for _ in examples],),
                opset_version=OPSET,
                optimize=False,  # ONNX Runtime does that as it loads
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise ConfigError(f"This model's network cannot be exported: {cause} {ADVICE}") from error
    assert program
    ClearMetadataAndDocStringPass()(program.model)  # stack traces, with this computer's paths
    return program.model_proto.graph
