"""The chat server's model and scheduler, against NumPy and `transformers`."""

import asyncio
import importlib
import importlib.util
import multiprocessing
import pkgutil
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, asynccontextmanager

import numpy as np
import pytest
from scipy.special import softmax

import aarray as aa
from tests.support.llama import END, SMOLLM2_ANSWERS, VARIANTS, Tiny, prompt, smollm2_folder
from tests.support.paths import EXAMPLES


@pytest.fixture
def llama(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module("llama")


@pytest.fixture
def scheduling(llama):
    return importlib.import_module("chat_scheduler")


@pytest.fixture(scope="module")
def peer():
    """Calls a function of `tests.support.transformers_peer`, by name."""
    if not importlib.util.find_spec("transformers"):
        pytest.skip("needs transformers")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        yield lambda name, *arguments: process.submit(run, name, *arguments).result()


def run(name, *arguments):
    return pkgutil.resolve_name(f"tests.support.transformers_peer:{name}")(*arguments)


def logits_in_two_parts(llama, folder, ids, dtype="auto"):
    model = asyncio.run(llama.Model.load(folder, dtype))
    tokens, positions, cache = aa.asarray([ids]), aa.arange(len(ids))[None], model.new_cache(1, 128)
    parts = [
        model.logits(model.hidden_states(tokens[:, part], positions[:, part], cache))[0]
        for part in (slice(50), slice(50, None))
    ]
    return np.concatenate(parts)


IDS = prompt("The quick brown fox jumps over the lazy dog. " * 2)


@pytest.mark.parametrize("dtype", ["auto", "float32"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_logits_agree_with_numpy(llama, tmp_path, variant, dtype):
    tiny = Tiny(**VARIANTS[variant])
    found = logits_in_two_parts(llama, tiny.save(tmp_path), IDS, dtype)
    np.testing.assert_allclose(found, tiny.logits(IDS), rtol=0, atol=2e-4)


def test_int8_logits_are_near(llama, tmp_path):
    found = logits_in_two_parts(llama, Tiny().save(tmp_path), IDS, "int8")
    expected = Tiny().logits(IDS)
    assert 1e-4 < np.linalg.norm(found - expected) / np.linalg.norm(expected) < 0.1


@pytest.mark.parametrize("variant", VARIANTS)
def test_logits_agree_with_transformers(llama, peer, tmp_path, variant):
    folder = Tiny(**VARIANTS[variant]).save(tmp_path)
    found = logits_in_two_parts(llama, folder, IDS)
    np.testing.assert_allclose(found, peer("logits", folder, IDS), rtol=0, atol=2e-4)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model_type": "gemma"}, "model_type must be 'llama', not 'gemma'"),
        ({"attention_bias": True}, "attention_bias must be False"),
        ({"rope_scaling": {"type": "yarn"}}, "rope_type must be .* not 'yarn'"),
        ({"num_hidden_layers": 3}, "holds model.layers.2.input_layernorm.weight"),
    ],
)
def test_what_the_model_cannot_run_is_refused(llama, tmp_path, changes, words):
    before = aa.configure()
    with pytest.raises(ValueError, match=words):
        asyncio.run(llama.Model.load(Tiny(**changes).save(tmp_path)))
    assert aa.configure() == before


@asynccontextmanager
async def running(scheduler):
    """Gives the shape of the tokens of each step so far."""
    shapes, step = [], scheduler.step
    scheduler.step = lambda *given: (shapes.append(given[1].shape), step(*given))[1]
    task = asyncio.create_task(scheduler.run())
    try:
        yield shapes
    finally:
        task.cancel()
        await asyncio.wait([task])


async def all_drawn(scheduler, sequences):
    with ExitStack() as stack:
        for sequence in sequences:
            stack.enter_context(scheduler.generating(sequence))
        return [[token async for token in sequence] for sequence in sequences]


async def test_sequences_join_leave_and_change_rows_with_no_effect_on_each_other(
    llama, scheduling, tmp_path, mode
):
    tiny = Tiny()
    scheduler = scheduling.Scheduler(await llama.Model.load(tiny.save(tmp_path)), {END}, 3, 150)
    work = [(IDS[:9], 2), (IDS[:1], 9), ((IDS * 2)[:124], 8), (IDS[3:68], 3), (IDS[:2], 5)]
    sequences = [scheduling.Sequence([*ids], len(ids) + count) for ids, count in work]
    async with running(scheduler) as shapes:
        assert await all_drawn(scheduler, sequences) == [tiny.greedy(*each) for each in work]
    assert (3, 1) in shapes


async def test_a_long_prompt_holds_up_neither_replies_nor_short_prompts(
    llama, scheduling, tmp_path
):
    scheduler = scheduling.Scheduler(await llama.Model.load(Tiny().save(tmp_path)), set(), 2, 320)
    long, short = scheduling.Sequence([7] * 257, 258), scheduling.Sequence([7] * 5, 8)
    async with running(scheduler) as shapes:
        await all_drawn(scheduler, [long, short])
    chunk, both = (1, 64), (2, 1)
    assert shapes == [chunk, (1, 16), both, chunk, both, chunk, both, chunk, (1, 1)]


@pytest.mark.parametrize(
    ("temperature", "top_p", "kept"),
    [(1, 1, 4), (0.5, 1, 4), (1, 0.75, 2), (2, 0.75, 3), (1, 0, 1)],
)
def test_draws_follow_temperature_and_top_p(scheduling, temperature, top_p, kept):
    logits = np.log([0.15, 0.5, 0.05, 0.3], dtype=np.float32)
    sequence = scheduling.Sequence([], 0, temperature, top_p, aa.random.Generator(0))
    drawn = aa.stack([sequence.draw(aa.asarray(logits)) for _ in range(300)])
    shares = np.bincount(drawn, minlength=4) / 300
    expected = softmax(np.where(logits >= np.sort(logits)[-kept], logits / temperature, -np.inf))
    assert ((shares > 0) == (expected > 0)).all()
    np.testing.assert_allclose(shares, expected, atol=0.07)


@pytest.mark.download
@pytest.mark.timeout(300)
def test_smollm2_draws_the_tokens_of_transformers(llama, scheduling, peer):
    folder = smollm2_folder(llama)
    prompts, expected, texts = zip(*peer("greedy", folder, [*SMOLLM2_ANSWERS], 16), strict=True)
    assert list(zip(map(len, prompts), texts, strict=True)) == [*SMOLLM2_ANSWERS.values()]

    async def drawn():
        scheduler = scheduling.Scheduler(await llama.Model.load(folder, "float32"), {2}, 4, 256)
        sequences = [scheduling.Sequence([*ids], len(ids) + 16) for ids in prompts]
        async with running(scheduler):
            return await all_drawn(scheduler, sequences)

    assert asyncio.run(drawn()) == list(expected)
