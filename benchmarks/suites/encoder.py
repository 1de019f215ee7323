"""The pretrained MiniLM under `aa.compile`, beside PyTorch eager and ONNX Runtime."""

import asyncio
from collections.abc import AsyncIterator, Callable
from functools import partial

import numpy as np
from huggingface_hub import hf_hub_download

import aarray as aa
from aarray.backends.onednn import library
from benchmarks.apart import Model, call_times, in_processes, loop_time, on_a_loop
from benchmarks.harness import Row, race, speed
from examples import minilm

SENTENCES, TOKENS = 16, 64
IDS = np.random.default_rng(0).integers(1000, 30000, (SENTENCES, TOKENS))
MASK = np.ones(IDS.shape, bool)


def compiled(int8: bool = False) -> Callable[..., aa.Array]:
    model = minilm.Model()
    weights = asyncio.run(model.load(int8))
    if int8:
        return aa.compile(partial(model.embeddings, weights))
    return partial(aa.compile(model.embeddings), aa.serve.Weights(weights).snapshot())


def on_aarray(onednn: bool, int8: bool = False) -> Model:
    aa.configure(onednn=onednn)
    return on_a_loop(partial(compiled(int8), IDS, MASK))


def calls() -> Model:
    return call_times(partial(compiled(), aa.asarray(IDS), aa.asarray(MASK)))


def on_pytorch() -> Model:
    import torch
    from safetensors.torch import load_file

    torch.set_num_threads(aa.configure()["workers"])
    model = minilm.Model()
    weights = {name: x.clone() for name, x in load_file(model.weights_file).items()}

    @torch.inference_mode()
    def embeddings() -> np.ndarray:
        inputs = torch.from_numpy(IDS), torch.from_numpy(MASK)
        return model.embeddings(weights, *inputs, torch, torch.nn.functional).numpy()

    return embeddings


def on_onnx_runtime() -> Model:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = aa.configure()["workers"]
    export = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    session = onnxruntime.InferenceSession(export, options)

    def embeddings() -> np.ndarray:
        inputs = {"input_ids": IDS, "attention_mask": np.ones_like(IDS), "token_type_ids": 0 * IDS}
        mean = session.run(None, inputs)[0].mean(axis=1)
        return mean / np.linalg.norm(mean, axis=1, keepdims=True)

    return embeddings


async def in_int8() -> list[Row]:
    builders = {"aarray": partial(on_aarray, True, int8=True), "ONNX Runtime": on_onnx_runtime}
    with in_processes(builders) as models:
        ours, theirs = (model() for model in models.values())
        times = await race(models, theirs, rounds=4, tolerance=0.2, repeats=4)
    onednn = library.current()
    has_vnni = onednn is not None and onednn.has_dot_products
    work = f"The same in int8, {'with' if has_vnni else 'without'} VNNI"
    cosine = float((ours * theirs).sum(axis=1).min())
    return [
        speed(work, times, "ONNX Runtime", 1.5 if has_vnni else None),
        Row(work, "least cosine with its float32 vectors", cosine, f"{cosine:.4f}", at_least=0.99),
    ]


async def run() -> AsyncIterator[Row]:
    builders = {
        "aarray": partial(on_aarray, onednn=True),
        "without oneDNN": partial(on_aarray, onednn=False),
        "PyTorch eager": on_pytorch,
        "ONNX Runtime": on_onnx_runtime,
    }
    with in_processes(builders) as models:
        times = await race(models, models["ONNX Runtime"](), rounds=4, tolerance=1e-4, repeats=4)
    work = f"MiniLM, {SENTENCES} \N{MULTIPLICATION SIGN} {TOKENS} tokens"
    yield speed(work, times, "PyTorch eager", 1.3)
    yield speed("The same", times, "ONNX Runtime", 1)
    times["aarray"] = times["without oneDNN"]
    yield speed("The same without oneDNN", times, "PyTorch eager", None)
    for row in await in_int8():
        yield row
    yield loop_time(work, calls)
