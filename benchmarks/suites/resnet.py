"""ResNet-18 under `aa.compile`, beside PyTorch eager and ONNX Runtime, with random weights."""

import asyncio
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import aarray as aa
from benchmarks.apart import call_times, in_processes, loop_time, on_a_loop
from benchmarks.harness import Row, beside_a_busy_task, listed, operands, race, speed
from benchmarks.models import resnet_weights
from examples.resnet import logits

PLAIN, CHANNELS_LAST, ONNX = "PyTorch eager", "PyTorch eager, channels last", "ONNX Runtime"
NUMPY = "aarray without oneDNN"


class Value:
    """A tensor of an ONNX graph that is being traced."""

    def __init__(self, graph: "Graph", name: str, shape: tuple[int, ...] = ()) -> None:
        self.graph, self.name, self.shape = graph, name, shape

    def __add__(self, other: "Value") -> "Value":
        return self.graph.node("Add", self, other)

    def __getitem__(self, corner: Any) -> "Value":
        return self.graph.node("Flatten", self)


class Graph:
    """Stands in for `aa.nn`, and notes each call as an ONNX node."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []

    def node(self, kind: str, *inputs: Value, **attributes: Any) -> Value:
        name = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, [x.name for x in inputs], [name], **attributes))
        return Value(self, name)

    def conv2d(self, x: Value, weight: Value, stride: int, padding: int) -> Value:
        return self.node("Conv", x, weight, strides=[stride] * 2, pads=[padding] * 4)

    def batch_norm(self, x: Value, mean: Value, var: Value, weight: Value, bias: Value) -> Value:
        return self.node("BatchNormalization", x, weight, bias, mean, var)

    def relu(self, x: Value) -> Value:
        return self.node("Relu", x)

    def max_pool2d(self, x: Value, size: int, stride: int, padding: int) -> Value:
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [padding] * 4}
        return self.node("MaxPool", x, **window)

    def adaptive_avg_pool2d(self, x: Value, size: int) -> Value:
        return self.node("GlobalAveragePool", x)

    def linear(self, x: Value, weight: Value, bias: Value) -> Value:
        return self.node("Gemm", x, weight, bias, transB=1)


def on_onnx_runtime(weights: dict[str, np.ndarray], pictures: np.ndarray) -> Callable[[], Any]:
    import onnxruntime

    graph = Graph()
    named = {name: Value(graph, name, values.shape) for name, values in weights.items()}
    result = logits(named, Value(graph, "pictures"), graph)
    traced = helper.make_graph(
        graph.nodes,
        "resnet18",
        [helper.make_tensor_value_info("pictures", TensorProto.FLOAT, pictures.shape)],
        [helper.make_tensor_value_info(result.name, TensorProto.FLOAT, (len(pictures), 1000))],
        [numpy_helper.from_array(values, name) for name, values in weights.items()],
    )
    model = helper.make_model(traced, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = aa.configure()["workers"]
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda: session.run(None, {"pictures": pictures})[0]


def on_pytorch(weights: dict[str, np.ndarray], pictures: np.ndarray, order: str) -> Any:
    import torch

    def tensor(values: np.ndarray) -> torch.Tensor:
        copy = torch.tensor(values)
        return copy.contiguous(memory_format=getattr(torch, order)) if copy.ndim == 4 else copy

    torch.set_num_threads(aa.configure()["workers"])
    tensors = {name: tensor(values) for name, values in weights.items()}
    model = partial(torch.inference_mode()(logits), tensors, tensor(pictures), torch.nn.functional)
    return lambda: model().numpy()


def compiled(weights: dict[str, np.ndarray], pictures: np.ndarray) -> Callable[[], aa.Array]:
    arrays = {name: aa.asarray(values) for name, values in weights.items()}
    return partial(aa.compile(partial(logits, arrays)), aa.asarray(pictures))


def on_aarray(weights: dict[str, np.ndarray], pictures: np.ndarray, onednn: bool) -> Any:
    aa.configure(onednn=onednn)
    return on_a_loop(compiled(weights, pictures))


CONTENDERS = {
    "aarray": partial(on_aarray, onednn=True),
    NUMPY: partial(on_aarray, onednn=False),
    PLAIN: partial(on_pytorch, order="contiguous_format"),
    CHANNELS_LAST: partial(on_pytorch, order="channels_last"),
    ONNX: on_onnx_runtime,
}


def random_pictures(batch: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((batch, 3, 224, 224), np.float32)


def build(name: str, batch: int) -> Callable[[], Any]:
    return CONTENDERS[name](resnet_weights(), random_pictures(batch))


def calls() -> Callable[[], Any]:
    return call_times(compiled(resnet_weights(), random_pictures(1)))


async def compare(batch: int, rounds: int, repeats: int) -> list[Row]:
    with in_processes({name: partial(build, name, batch) for name in CONTENDERS}) as contenders:
        times = await race(contenders, contenders[PLAIN](), rounds, 1e-4, repeats)
    pytorch = {name: times[name] for name in (PLAIN, CHANNELS_LAST)}

    def beside_pytorch(work: str, name: str, target: float) -> Row:
        ratio, figures = min(pytorch.values()) / times[name], {"aarray": times[name], **pytorch}
        return Row(work, "speed ÷ the faster PyTorch's", ratio, listed(figures), at_least=target)

    work = f"ResNet-18, batch {batch}"
    return [
        beside_pytorch(work, "aarray", 1.3),
        speed(work, times, ONNX, 0.9),
        beside_pytorch(f"{work}, without oneDNN", NUMPY, 0.7),
    ]


def idle_and_busy() -> Callable[[], Any]:
    compute = compiled(resnet_weights(), random_pictures(1))

    async def medians() -> dict[str, float]:
        async with aa.warm_up():
            expected = await compute().numpy()
        contenders = {"idle": compute, "busy": partial(beside_a_busy_task, compute)}
        return await race(contenders, expected, rounds=4, tolerance=1e-4, repeats=12)

    return lambda: asyncio.run(medians())


def beside_the_loop() -> Row:
    with in_processes({"aarray": idle_and_busy}) as models:
        times: Any = models["aarray"]()
    work, ratio = (
        "ResNet-18, batch 1, beside a task that never idles",
        times["busy"] / times["idle"],
    )
    return Row(work, "time ÷ its idle time", ratio, listed(times), at_most=2)


async def reorder() -> Row:
    (values,), (x,) = operands(1, 32, 64, 56, 56)
    contenders = {"reorder": partial(x.to_layout, "nChw16c"), "copy": x.copy}
    times = await race(contenders, values, rounds=7, repeats=5)
    size = " \N{MULTIPLICATION SIGN} ".join(map(str, x.shape))
    work = f"Reorder {size}, `nchw` to `nChw16c`, with oneDNN"
    ratio = times["reorder"] / times["copy"]
    return Row(work, "time ÷ a plain copy's", ratio, listed(times), at_most=1.5)


async def run() -> AsyncIterator[Row]:
    yield await reorder()
    for row in (*await compare(1, rounds=7, repeats=7), *await compare(8, rounds=3, repeats=3)):
        yield row
    yield beside_the_loop()
    yield loop_time("ResNet-18, batch 1", calls)
