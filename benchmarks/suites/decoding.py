"""SmolLM2 from its bfloat16 file, beside `transformers` and llama.cpp.

`transformers` needs an older `tokenizers` than the other suites do, so `make bench-decoding` runs
this one in an environment of its own. `TORCHDYNAMO_DISABLE=1` saves the minutes of `torch.compile`.

Each contender has a process to itself and is fed the same text, and their logits are compared.

- Decoding is the steps that follow a prompt of 128 tokens, up to position 256. Each step's best
  token is read before the next step starts.
- `transformers` makes bare forward passes in float32 and bfloat16, both eager and compiled with a
  static cache. The fastest of the four counts.
- llama.cpp is `llama-bench`, if it is on the path, with Q8_0 weights over the same positions, with
  or without flash attention, whichever is faster.
- Perplexity is over 2,048 tokens of Python's language reference, decoded singly in eight rows.
- Memory is what loading, a prompt and decoding one sequence add to a fresh process that has
  imported aarray and Numba.
"""

import asyncio
import importlib.util
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import psutil

import aarray as aa
from benchmarks.apart import Model, in_processes
from benchmarks.harness import Row, check, listed, race
from examples import llama

#: After the prompt, each turn goes on for `STEPS` tokens. The check and the race use them all.
PROMPT, STEPS, ROUNDS = 128, 16, 6
LENGTH = PROMPT + STEPS * (ROUNDS + 2)
REFERENCE = "transformers float32"


def text_tokens(folder: Path) -> np.ndarray:
    """Eight rows of Python's language reference."""
    from transformers import AutoTokenizer

    text = " ".join(" ".join(topics[name] for name in ("execmodel", "objects", "try")).split())
    return np.reshape(AutoTokenizer.from_pretrained(folder).encode(text)[: 8 * LENGTH], (8, LENGTH))


def on_aarray(folder: Path, ids: np.ndarray, decodes: bool, dtype: str, compiled: bool) -> Model:
    """As a server would: a task awaits each step's choice before it submits the next."""
    loop = asyncio.new_event_loop()
    model = loop.run_until_complete(llama.Model.load(folder, dtype))
    forward = aa.compile(model.forward) if compiled else model.forward
    cache = model.new_cache(len(ids), LENGTH if decodes else PROMPT)
    tokens, positions = aa.asarray(ids), aa.asarray(np.indices(ids.shape)[1])
    starts = itertools.count(PROMPT)

    async def prompt() -> np.ndarray:
        return await forward(tokens[:, :PROMPT], positions[:, :PROMPT], cache).numpy()

    async def steps() -> np.ndarray:
        for at in itertools.islice(starts, STEPS):
            logits = forward(tokens[:, at, None], positions[:, at, None], cache)
            await aa.argmax(logits, axis=1).tolist()
        return await logits.numpy()

    def turn(work: Callable = steps if decodes else prompt) -> np.ndarray:
        return loop.run_until_complete(work())

    turn(prompt)
    with aa.warm_up():
        first = [turn()]
    return lambda: first.pop() if first else turn()


def on_transformers(
    folder: Path, ids: np.ndarray, decodes: bool, dtype: str, compiled: bool
) -> Model:
    """Bare forward passes, without what `generate` adds."""
    import torch
    import transformers

    torch.set_num_threads(aa.configure()["workers"])
    without_gradients = torch.no_grad if compiled else torch.inference_mode
    transformers.logging.disable_progress_bar()
    # Its kernels from the hub are code to download, and are left out.
    model = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=getattr(torch, dtype), use_kernels=False
    )
    fast = torch.compile(model, dynamic=False, options={"freezing": True}) if compiled else model
    tokens, starts = torch.from_numpy(ids), itertools.count(PROMPT)
    cache = None
    if decodes:  # Only a static cache lets every step have the same shapes.
        kind = partial(transformers.StaticCache, max_cache_len=LENGTH)
        cache = (kind if compiled else transformers.DynamicCache)(config=model.config)

    @without_gradients()
    def prompt(forward: Callable = fast):
        return forward(tokens[:, :PROMPT], cache=cache, logits_to_keep=1)

    @without_gradients()
    def steps():
        for at in itertools.islice(starts, STEPS):
            output = fast(tokens[:, at : at + 1].clone(), cache=cache)
            output.logits.argmax(-1).tolist()
        return output

    if decodes:
        prompt(model)
    return lambda: (steps if decodes else prompt)().logits[:, -1].float().numpy()


async def times_of(
    folder: Path, ids: np.ndarray, decodes: bool, ours: Mapping[str, tuple[str, bool]]
) -> dict[str, float]:
    """Seconds for a step or for the prompt. All are fed the same text, so their logits compare."""
    builders = {name: partial(on_aarray, folder, ids, decodes, *how) for name, how in ours.items()}
    compiling = [False] if os.environ.get("TORCHDYNAMO_DISABLE") == "1" else [False, True]
    for dtype, compiled in itertools.product(("float32", "bfloat16"), compiling):
        name = f"transformers {dtype}{' compiled' * compiled}"
        builders[name] = partial(on_transformers, folder, ids, decodes, dtype, compiled)
    with in_processes(builders) as models:
        logits = {name: model() for name, model in models.items()}
        for name, found in logits.items():
            is_rounded = "int8" in name or "bfloat16" in name
            await check(found, logits[REFERENCE], 0.25 if is_rounded else 1e-3)
        times = await race(models, None, ROUNDS)
    return {name: seconds / (STEPS if decodes else 1) for name, seconds in times.items()}


def speed(work: str, times: Mapping[str, float], name: str, at_least: float | None) -> Row:
    peers = {peer: seconds for peer, seconds in times.items() if peer.startswith("transformers")}
    ratio, figures = min(peers.values()) / times[name], listed({name: times[name], **peers})
    return Row(work, "speed ÷ transformers' best", ratio, figures, at_least=at_least)


async def perplexity(folder: Path, ids: np.ndarray, dtype: str) -> float:
    """Token by token, since few rows and many may not share a kernel."""
    model = await llama.Model.load(folder, dtype)
    forward, cache, losses = aa.compile(model.forward), model.new_cache(*ids.shape), []
    for at in range(ids.shape[1] - 1):
        logits = forward(ids[:, at, None], np.full((len(ids), 1), at), cache)
        losses.append(await aa.nn.cross_entropy(logits, ids[:, at + 1]).item())
    return float(np.exp(np.mean(losses)))


def resident_bytes(folder: Path, ids: np.ndarray) -> Model:
    """What loading, a prompt and decoding add to the imports, the cache and compiled code too."""
    importlib.import_module("numba")  # aarray imports it only when it first compiles.
    process = psutil.Process()
    before = process.memory_info().rss
    turn = on_aarray(folder, ids, True, "auto", True)

    def measured() -> np.ndarray:
        for _ in range(ROUNDS + 2):
            turn()
        return np.array(process.memory_info().rss - before)

    return measured


def write_q8_0(folder: Path, target: Path) -> None:
    """Only to be timed: it has no tokenizer, and its heads are not in llama.cpp's rotary order."""
    import gguf

    config = json.loads((folder / "config.json").read_bytes())
    writer, layers = gguf.GGUFWriter(target, "llama"), config["num_hidden_layers"]
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    names, q8_0 = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, layers), gguf.GGMLQuantizationType.Q8_0
    for name, weight in aa.load(folder / "model.safetensors").result().items():
        theirs, values = names.get_name(name, [".weight"]), np.asarray(weight).astype(np.float32)
        if values.ndim == 1:
            writer.add_tensor(theirs, values)
        else:
            writer.add_tensor(theirs, gguf.quants.quantize(values, q8_0), raw_dtype=q8_0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama_cpp_step(folder: Path) -> float:
    """Seconds for a token of one sequence, over the same positions, with its faster attention."""
    with tempfile.TemporaryDirectory() as scratch:
        write_q8_0(folder, file := Path(scratch, "q8_0.gguf"))
        options = f"-p 0 -d {PROMPT} -n {LENGTH - PROMPT} -t {aa.configure()['workers']} -r 3"
        command = ["llama-bench", "-m", file, *options.split(), "-fa", "0,1", "-ngl", "0"]
        output = subprocess.run([*command, "-o", "json"], capture_output=True, check=True).stdout
    return 1 / max(np.median(test["samples_ts"]) for test in json.loads(output))


async def run() -> AsyncIterator[Row]:
    if not importlib.util.find_spec("transformers"):
        print("decoding needs transformers: run `make bench-decoding`.", file=sys.stderr)
        return
    folder = llama.download()
    ids = text_tokens(folder)
    ours = {"aarray": ("auto", True), "plain calls": ("auto", False), "int8": ("int8", True)}
    one = await times_of(folder, ids[:1], True, ours)
    yield speed("SmolLM2 decoding from bfloat16, compiled, 1 sequence", one, "aarray", 1.5)
    yield speed("The same as plain calls", one, "plain calls", 0.7)
    yield speed("The same in int8, compiled", one, "int8", 2)
    if shutil.which("llama-bench"):
        pair = {"int8": one["int8"], "Q8_0": await asyncio.to_thread(llama_cpp_step, folder)}
        yield Row("The same", "speed ÷ llama.cpp's", pair["Q8_0"] / pair["int8"], listed(pair))

    del ours["plain calls"]
    eight = await times_of(folder, ids, True, ours)
    yield speed("SmolLM2 decoding from bfloat16, compiled, 8 sequences", eight, "aarray", 1.3)
    yield speed("The same in int8", eight, "int8", None)
    prompt = await times_of(folder, ids[:1], False, ours)
    yield speed(f"SmolLM2, a prompt of {PROMPT} tokens, compiled", prompt, "aarray", 0.9)
    yield speed("The same in int8", prompt, "int8", None)

    narrow, whole = [await perplexity(folder, ids, dtype) for dtype in ("int8", "auto")]
    work, figures = f"SmolLM2 in int8, {ids.size:,} tokens", f"{narrow:.3f} and {whole:.3f}"
    yield Row(work, "perplexity ÷ bfloat16's", narrow / whole, figures, at_most=1.02)

    with in_processes({"fresh": partial(resident_bytes, folder, ids[:1])}) as models:
        resident, size = int(models["fresh"]()), (folder / "model.safetensors").stat().st_size
    measure = "resident memory beyond the imports' ÷ the file"
    figures = f"{resident / 1e6:.0f} MB and {size / 1e6:.0f} MB"
    yield Row("SmolLM2 decoding from bfloat16", measure, resident / size, figures, at_most=1.4)
