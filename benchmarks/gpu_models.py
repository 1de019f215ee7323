"""Models in float16 on a GPU, beside PyTorch eager where that is installed and sees the GPU.

Each time runs from inputs on the host to results on the host, as a server's would. Every result is
checked against that of aarray in float32 on the CPU.
"""

import importlib.util
from collections.abc import AsyncIterator, Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

import aarray as aa
from benchmarks import models
from benchmarks.harness import Row, check, finished, listed, race
from examples import resnet

GPU, TORCH_DEVICE, PYTORCH = "cuda:0", "cuda", "PyTorch eager"
PICTURES, SIDE = (1, 32), 224
ENCODER, SENTENCES = models.MINILM, ((1, 16), (32, 128))
DECODER, SEQUENCES, LENGTH, STEPS = models.SMOLLM2, (1, 16), 256, 16
ROUNDS, TOLERANCE = 9, 3e-2
COMPARES_PYTORCH = True


class OnAarray:
    xp, nn = aa, aa.nn

    def __init__(self, device: str, dtype: str, compiles: bool) -> None:
        self._device, self._dtype, self._compiles = device, dtype, compiles

    def put(self, host: np.ndarray) -> Any:
        return aa.asarray(
            host, self._dtype if host.dtype.kind == "f" else None, device=self._device
        )

    def prepared(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return aa.compile(function) if self._compiles else function

    def fetched(self, x: Any) -> Any:
        return x.numpy()


class OnPytorch:
    def __init__(self, torch: Any) -> None:
        self.xp, self.nn = torch, torch.nn.functional
        torch.backends.cudnn.benchmark = True

    def put(self, host: np.ndarray) -> Any:
        torch = self.xp
        x = torch.from_numpy(host).to(TORCH_DEVICE, torch.half if host.dtype.kind == "f" else None)
        return x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x

    def prepared(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return self.xp.inference_mode()(function)

    def fetched(self, x: Any) -> Any:
        return x.cpu().numpy()


def libraries() -> dict[str, Any]:
    found: dict[str, Any] = {
        "aarray": OnAarray(GPU, "float16", compiles=True),
        "without aa.compile": OnAarray(GPU, "float16", compiles=False),
    }
    if COMPARES_PYTORCH and importlib.util.find_spec("torch"):
        import torch

        if TORCH_DEVICE == "cpu" or torch.cuda.is_available():
            found[PYTORCH] = OnPytorch(torch)
    return found


def placed(library: Any, weights: Mapping[str, np.ndarray]) -> dict[str, Any]:
    return {name: library.put(values) for name, values in weights.items()}


async def compared(work: str, build: Callable[[Any], Callable[[], Any]], calls: int = 1) -> Row:
    """`build` gives a library's way to do the work, which is timed as that many `calls`."""
    expected = await finished(build(OnAarray("cpu", "float32", compiles=False))())
    contenders = {name: build(library) for name, library in libraries().items()}
    for name, compute in contenders.items():
        try:
            await check(await finished(compute()), expected, TOLERANCE)
        except AssertionError as error:
            raise AssertionError(f"{work}, {name}: {error}") from None
    times = {name: x / calls for name, x in (await race(contenders, None, ROUNDS)).items()}
    if PYTORCH not in times:
        return Row(work, "ms, with no PyTorch for a GPU", times["aarray"] * 1e3, listed(times))
    return Row(work, f"speed ÷ {PYTORCH}'s", times[PYTORCH] / times["aarray"], listed(times))


async def resnet18() -> AsyncIterator[Row]:
    weights, rng = models.resnet_weights(), np.random.default_rng(0)

    def build(pictures: np.ndarray, library: Any) -> Callable[[], Any]:
        logits = library.prepared(partial(resnet.logits, placed(library, weights), nn=library.nn))
        return lambda: library.fetched(logits(library.put(pictures)))

    for count in PICTURES:
        pictures = rng.standard_normal((count, 3, SIDE, SIDE)).astype(np.float16)
        yield await compared(f"ResNet-18, float16, batch {count}", partial(build, pictures))


async def minilm() -> AsyncIterator[Row]:
    weights, rng = models.encoder_weights(ENCODER), np.random.default_rng(0)

    def build(ids: np.ndarray, library: Any) -> Callable[[], Any]:
        model = partial(models.encode, ENCODER, placed(library, weights))
        encode = library.prepared(partial(model, xp=library.xp, nn=library.nn))
        mask = np.indices(ids.shape)[1] < ids.shape[1] - 1
        return lambda: library.fetched(encode(library.put(ids), library.put(mask)))

    for count, length in SENTENCES:
        ids = rng.integers(0, ENCODER.vocabulary, (count, length))
        work = f"MiniLM, float16, {count} \N{MULTIPLICATION SIGN} {length} tokens"
        yield await compared(work, partial(build, ids))


async def decoding() -> AsyncIterator[Row]:
    weights, rng = models.decoder_weights(DECODER, LENGTH), np.random.default_rng(0)

    def build(text: np.ndarray, earlier: np.ndarray, library: Any) -> Callable[[], Any]:
        state = placed(library, weights), library.put(earlier), library.put(np.arange(LENGTH))
        step = library.prepared(
            partial(models.decode, DECODER, *state, xp=library.xp, nn=library.nn)
        )

        async def steps() -> Any:
            """Each waits for its choice. All are fed the same text, so their logits compare."""
            for at, tokens in enumerate(text, LENGTH - STEPS):
                logits = step(library.put(tokens), library.put(np.array([at])))
                await finished(library.fetched(logits.argmax(1)))
            return await finished(library.fetched(logits))

        return steps

    for count in SEQUENCES:
        text = rng.integers(0, DECODER.vocabulary, (STEPS, count, 1))
        earlier = rng.standard_normal(models.cache_shape(DECODER, count, LENGTH), np.float32)
        work = f"A step of decoding, SmolLM2-135M's shape, float16, batch {count}"
        yield await compared(work, partial(build, text, earlier), STEPS)


SUITES = resnet18, minilm, decoding
