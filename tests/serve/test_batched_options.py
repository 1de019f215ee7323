"""`batched` with lists, ndarrays, dicts, padding, limits on size, checks and several batches."""

import asyncio
import threading
from collections import Counter

import numpy as np
import pytest

import aarray as aa
from aarray.serve import batched
from tests.support.arrays import KernelError, counted, failed, pending
from tests.support.batching import Model, outcomes, plain, turns
from tests.support.waiting import PATIENCE


@pytest.fixture(params=["plain", "async"])
def wrap(request):
    """`batched`, of a function as it is or as an async one."""

    def wrap(fn, **options):
        async def awaiting(*given, **named):
            return fn(*given, **named)

        return batched(fn if request.param == "plain" else awaiting, **options)

    return wrap


def gathered(calls):
    return asyncio.gather(*calls, return_exceptions=True)


async def test_lists_hold_the_callers_own_objects(wrap):
    items, seen = ["text", {"a": 1}, np.array([0.1]), None, aa.ones(2), ValueError()], []

    def echo(first, *, second):
        seen.append(second)
        return first

    fn = wrap(echo, as_list=True)
    found = await asyncio.gather(*(fn(item, second=at) for at, item in enumerate(items)))
    assert all(a is b for a, b in zip(found, items, strict=True)) and seen == [[*range(6)]]


async def test_a_list_that_the_function_spoils_is_made_afresh(wrap):
    def invert(numbers):
        numbers.reverse()
        return [1 / number for number in reversed(numbers)]

    half, error, quarter = await gathered(map(wrap(invert, as_list=True), [2, 0, 4]))
    assert (half, type(error), quarter) == (0.5, ZeroDivisionError, 0.25)


async def test_a_list_function_may_return_an_array_that_fails(wrap):
    fn = wrap(lambda labels: aa.one_hot(aa.asarray(labels), 2), as_list=True)
    assert await outcomes(map(fn, [0, 5, 1])) == [[1, 0], IndexError, [0, 1]]


@pytest.mark.parametrize(
    ("returned", "error"),
    [
        (None, TypeError),
        ("a", TypeError),
        ({"a": 1}, TypeError),
        ({1}, TypeError),
        ([], ValueError),
    ],
)
async def test_a_list_function_must_return_a_sequence(wrap, returned, error):
    with pytest.raises(error, match="a result for each"):
        await wrap(lambda items: returned, as_list=True)(1)


@pytest.mark.parametrize("size", [2, 100_000])
@pytest.mark.parametrize("form", [np.asarray, aa.asarray])
async def test_ndarrays_in_and_out(wrap, form, size, gate):
    def double(x):
        assert type(x) is np.ndarray
        return form(x * 2), form(x[:, 0]), np.array(["cat", "dog"])[(x[:, 0] > 1).astype(int)]

    values = np.ones(size, np.float32)
    items = [values * 2, aa.asarray(values * 3, device="cpu_pinned"), pending(gate, shape=size)]
    calls = gathered(map(wrap(double, as_numpy=True), [*items, failed(size)]))
    gate.set()
    *found, error = await calls
    for (row, first, label), value in zip(found, (2, 3, 1), strict=True):
        assert row.flags.owndata and (row == 2 * value).all() and row.shape == (size,)
        assert (type(first), first, label) == (np.float32, value, "dog" if value > 1 else "cat")
    assert isinstance(error, KernelError)


@pytest.mark.parametrize("as_numpy", [False, True])
async def test_a_result_may_be_a_buffer_that_is_used_again(as_numpy):
    buffer = np.zeros((1, 2))
    fn = batched(lambda x: np.add(np.asarray(x), 0, out=buffer), as_numpy=as_numpy)
    first, second = await fn([1, 1]), await fn([2, 2])
    assert np.array([first, second]).tolist() == [[1, 1], [2, 2]]


async def test_dicts_in_and_out(wrap):
    fn = wrap(lambda d: {"sum": d["a"] + d.get("b", 0), "more": (d["a"], {"deep": -d["a"]})})
    given = {"a": [1], "b": [2]}
    with counted() as change:
        calls = [fn(given), fn({"b": aa.asarray([4]), "a": [3]}), fn({"a": [5]})]
        given["a"][0] = 100
        found = await asyncio.gather(*calls)
    assert change["batches"] == 2
    rows = [row for each in found for row in (each["sum"], each["more"][1]["deep"])]
    assert await aa.concat(rows).tolist() == [3, -1, 7, -3, 5, -5]


@pytest.mark.parametrize("as_numpy", [False, True])
async def test_pytorchs_tensors_as_results(wrap, as_numpy):
    torch = pytest.importorskip("torch")
    weight = torch.tensor(2.0, requires_grad=True)

    def model(x):
        y = torch.as_tensor(np.asarray(x)) * weight
        return {"whole": y, "narrow": y.bfloat16(), "rows": list(y)}

    found = await asyncio.gather(*map(wrap(model, as_numpy=as_numpy), [[1.0], [2.0], [3.0]]))
    for value, each in zip((2, 4, 6), found, strict=True):
        assert [row.dtype for row in each.values()] == [aa.float32, aa.bfloat16, aa.float32]
        assert [float(np.asarray(row)[0]) for row in each.values()] == [value] * 3


@pytest.mark.parametrize("device", ["cpu", "cpu_pinned"])
@pytest.mark.parametrize("width", [1, 30_000])
async def test_padding_and_lengths(wrap, width, device):
    fn = wrap(lambda scale, x, lengths: (x, lengths), pad=-1, lengths=True)
    items = [aa.full((length, width), length, device=device) for length in (2, 0, 3)]
    for item in items:
        await item
    found = await asyncio.gather(*(fn(1.0, item) for item in items))
    assert [await length.item() for _, length in found] == [2, 0, 3]
    rows = await aa.stack([row for row, _ in found]).numpy()
    assert (rows == np.array([[2, 2, -1], [-1, -1, -1], [3, 3, 3]])[..., None]).all()


async def test_each_name_has_its_own_padding():
    fn = batched(lambda d, mask: (d["ids"], mask), pad={"ids": 7, "mask": False}, as_numpy=True)
    items = [([1], [0]), ([2, 3], [0]), ([4, 5, 6], [0, 0])]
    found = await asyncio.gather(
        *(fn({"ids": ids, "fixed": fixed}, mask=[True] * len(ids)) for ids, fixed in items)
    )
    assert [ids.tolist() for ids, _ in found] == [[1, 7], [2, 3], [4, 5, 6]]
    assert found[0][1].tolist() == [True, False]


async def test_lengths_are_grouped_so_that_little_is_wasted():
    seen = []

    def note(x, lengths):
        seen.append((x.size, lengths.tolist()))
        return x.sum(axis=1)

    fn = batched(note, pad=0, lengths=True, as_numpy=True)
    lengths = np.random.default_rng(0).permutation([*range(1, 17), *range(200, 216)]).tolist()
    assert await asyncio.gather(*(fn(np.ones(length)) for length in lengths)) == lengths
    assert len(seen) <= 5 and lengths[0] in seen[0][1]
    assert all(size <= sum(each) * 17 / 16 + 16 for size, each in seen)


@pytest.mark.parametrize(
    ("pad", "item", "text"),
    [
        (-1, np.ones(1, np.uint8), "uint8 cannot be padded with -1"),
        (-1, [True], "bool cannot"),
        (np.nan, [1], "int64 cannot"),
        (1j, [1.0], "float32 cannot"),
        (0, 1, "applies to no array"),
        ({"misspelt": 0}, {"ids": [1]}, "applies to no array"),
    ],
)
async def test_padding_that_cannot_apply(pad, item, text):
    with pytest.raises(ValueError, match=text):
        await batched(plain, pad=pad)(item)


async def test_a_limit_in_the_users_unit():
    seen = []
    fn = batched(
        lambda texts: seen.append(texts) or texts,
        as_list=True,
        max_total=5,
        size_of=len,
        max_wait=3600,  # A batch at its limit is full.
    )
    found = await gathered(map(fn, ["ab", "cd", "too long", "ef", "ghi"]))
    assert seen == [["ab", "cd"], ["ef", "ghi"]] and "8, is over max_total=5" in str(found[2])


async def test_padding_counts_towards_the_limit():
    shapes = []
    fn = batched(lambda x: shapes.append(x.shape) or x, pad=0, max_total=8)
    await asyncio.gather(*(fn([1] * length) for length in (4, 1, 1, 1)))
    assert shapes == [(2, 4), (2, 1)]


@pytest.mark.parametrize(
    ("size", "error"), [("1", TypeError), (-1, ValueError), (np.nan, ValueError)]
)
async def test_a_bad_size(size, error):
    with pytest.raises(error, match="size_of must"):
        await batched(plain, max_total=1, size_of=lambda x: size)(1)


def raising(x):
    if x < 0:
        raise ValueError("negative")


async def awaited(x):
    return x >= 0


@pytest.mark.parametrize("check", [raising, awaited, lambda x: x >= 0, lambda x: (x >= 0).item()])
async def test_a_checked_item_never_joins(check):
    model = Model(go=True, check=check)
    assert await outcomes(map(model.predict, [1, -1, 2])) == [2, ValueError, 4]
    assert sorted(item for batch in model.seen for item in batch) == [1, 2]


@pytest.mark.parametrize(("option", "kind"), [("as_list", list), ("as_numpy", np.ndarray)])
async def test_a_check_gets_what_the_function_would(option, kind):
    class Server:
        @batched(check=lambda x: type(x) is kind and len(x) == 2, **{option: True})
        def echo(self, x):
            return x

    good, bad = await gathered([Server().echo(x=[1, 2]), Server().echo([1])])
    assert list(good) == [1, 2] and "failed its check" in str(bad)


async def test_several_batches_at_once():
    model = Model(max_size=2, concurrency=2)
    tasks = await model.queue(1, -1, 2, 3, 4)
    assert model.seen == [[1, -1], [2, 3]] and aa.stats()["batch_queue"] == 1
    model.go.set()
    assert await outcomes(tasks) == [2, KernelError, 4, 6, 8]


async def test_plain_batches_at_once():
    together = threading.Barrier(2, timeout=PATIENCE)
    fn = batched(lambda x: (together.wait(), x)[1], max_size=1, concurrency=2)
    assert await outcomes(map(fn, range(4))) == [0, 1, 2, 3]


async def good_answers_a_run(bad_clients, max_size):
    """Of 64 clients that each call again at once. Also the most that waited outside the queue."""
    counts = Counter()

    @batched(as_list=True, max_size=max_size)
    async def model(items):
        counts["runs"] += 1
        await turns(2)
        if counts["runs"] < 100:  # Then clients begin to leave.
            outside = 64 - len(items) - aa.stats()["batch_queue"]
            counts["retried"] = max(counts["retried"], outside)
        if not all(items):
            raise KernelError
        return items

    async def client(is_good):
        while counts["runs"] < 100:
            try:
                await model(is_good)
                counts["good"] += 1
            except KernelError:
                assert not is_good

    await asyncio.gather(*(client(at >= bad_clients) for at in range(64)))
    return counts["good"] / counts["runs"], counts["retried"]


@pytest.mark.parametrize("max_size", [8, 32, 64])
async def test_a_client_that_always_fails_leaves_half_of_the_answers(max_size):
    (beside_it, _), (usual, _) = [await good_answers_a_run(bad, max_size) for bad in (1, 0)]
    assert beside_it >= usual / 2


async def test_failed_batches_do_not_pile_up_outside_the_queue():
    _, retried = await good_answers_a_run(64, max_size=4)
    assert retried <= 8


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"concurrency": 0}, ValueError),
        ({"as_list": "yes"}, TypeError),
        ({"as_list": True, "pad": 0}, ValueError),
        ({"as_list": True, "as_numpy": True}, ValueError),
        ({"pad": "0"}, TypeError),
        ({"pad": {"x": None}}, TypeError),
        ({"lengths": True}, ValueError),
        ({"max_total": 5}, ValueError),
        ({"max_total": np.nan, "pad": 0}, ValueError),
        ({"max_total": "5", "pad": 0}, TypeError),
        ({"size_of": len}, ValueError),
        ({"size_of": awaited, "max_total": 1}, TypeError),
        ({"check": True}, TypeError),
    ],
)
def test_bad_options(options, error):
    with pytest.raises(error, match="batched"):
        batched(**options)


@pytest.mark.parametrize("named", [{"x": {}}, {"x": {1: [1]}}, {"x": [1], "lengths": 1}])
def test_bad_arguments(named):
    with pytest.raises(TypeError, match="batched"):
        batched(plain, pad=0, lengths=True)(**named)


@pytest.mark.parametrize("dtype", [aa.bfloat16, aa.complex64, ">f4"], ids=str)
async def test_less_common_dtypes(wrap, dtype):
    fn = wrap(lambda x, y: (x, np.asarray(y)), pad=0)
    calls = (fn(np.array(n, dtype), np.ones(n, dtype)) for n in (1, 2))
    (one, short), _ = await asyncio.gather(*calls)
    assert one.dtype == short.dtype == np.dtype(dtype).newbyteorder("=")
    assert (await one.item(), await short.tolist()) == (1, [1, 0])


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize("form", [tuple, list, lambda outputs: list(map(np.array, outputs))])
async def test_outputs_of_a_list_function_never_reach_callers_as_results(wrap, form, count):
    model = wrap(lambda xs: form([xs, [-x for x in xs]]), as_list=True)
    for error in await asyncio.gather(*map(model, range(count)), return_exceptions=True):
        assert isinstance(error, ValueError) and "zip(...)" in str(error)


async def test_square_results_of_a_list_function_are_checked_once(wrap):
    sizes = []

    def pairs(xs):
        sizes.append(len(xs))
        return [(x, -x) for x in xs]

    model = wrap(pairs, as_list=True)
    for _ in range(2):
        assert await asyncio.gather(model(1), model(2)) == [(1, -1), (2, -2)]
    assert sizes == [2, 1, 2]


@pytest.mark.parametrize(("pad", "dtype"), [(-1e9, "float16"), (2**70, "int64")])
async def test_padding_that_overflows(pad, dtype):
    with pytest.raises(ValueError, match="cannot be padded"):
        await batched(lambda x: x, pad=pad)(np.ones(2, dtype))


@pytest.mark.parametrize("pad", [-np.inf, np.nan, 0.1])
async def test_padding_that_a_narrow_float_holds(pad):
    model = batched(lambda x: x, pad=pad, as_numpy=True)
    short, _ = await asyncio.gather(*(model(np.ones(n, "float16")) for n in (1, 2)))
    np.testing.assert_array_equal(short, np.array([1, pad], "float16"))


def test_text_is_pointed_to_as_list():
    with pytest.raises(TypeError, match="as_list=True"):
        batched(lambda x: x)("A cat sleeps.")
