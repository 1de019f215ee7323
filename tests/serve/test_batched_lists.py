"""`batched` with a function that returns a list, which may be of rows or of outputs."""

import asyncio

import numpy as np
import pytest

import aarray as aa
from aarray.serve import batched
from tests.support.arrays import counted
from tests.support.batching import outcomes

FORMS = {"ndarray": np.asarray, "Array": lambda x: x, "list": lambda x: np.asarray(x).tolist()}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("in_tuple", [False, True])
@pytest.mark.parametrize("count", [1, 2, 3, 4])
@pytest.mark.parametrize("outputs", [2, 3])
async def test_a_list_of_outputs_is_refused(outputs, count, in_tuple, form):
    @batched
    def model(x):
        found = [FORMS[form](x * 10**power) for power in range(outputs)]
        return (x, found) if in_tuple else found

    for _ in range(2):
        for error in await asyncio.gather(*map(model, range(count)), return_exceptions=True):
            assert isinstance(error, ValueError) and "tuple(...)" in str(error)


@pytest.mark.parametrize("count", [1, 2])
async def test_outputs_of_different_shapes_are_refused(count):
    @batched
    async def model(x):
        return [x, x.sum(axis=1)]

    for error in await asyncio.gather(*map(model, [[1, 2]] * count), return_exceptions=True):
        assert isinstance(error, ValueError) and "tuple(...)" in str(error)


@pytest.mark.parametrize("form", FORMS)
async def test_a_square_list_of_rows_is_checked_once(form):
    sizes = []

    @batched
    def model(x):
        sizes.append(len(x))
        return [FORMS[form](row * 2) for row in x]

    items = np.arange(9).reshape(3, 3)
    with counted() as change:
        for count in (1, 2, 3, 3):
            assert await outcomes(map(model, items[:count])) == (items[:count] * 2).tolist()
    assert sizes == [1, 2, 3, 2, 3]
    assert (change["batches"], change["batch_items"]) == (5, 11)


@pytest.mark.parametrize("slots", [(), ("__weakref__",)])
async def test_the_answer_holds_for_one_instance_and_kind_of_call(slots):
    class Model:
        __slots__ = ("lists_rows", *slots)

        def __init__(self, lists_rows):
            self.lists_rows = lists_rows

        @batched
        async def predict(self, x):
            return list(x) if self.lists_rows and x.dtype == aa.int64 else [x, x]

    items = [[1, 2], [3, 4]]
    rows = Model(True)
    assert await outcomes(map(rows.predict, items)) == items
    assert await outcomes(map(rows.predict, [[1.0, 2.0]] * 2)) == [ValueError] * 2
    assert await outcomes(map(Model(False).predict, items)) == [ValueError] * 2


async def test_a_list_of_one_output_warns_and_gives_each_caller_its_own():
    model = batched(lambda x: [np.asarray(x) * 10])
    with pytest.warns(RuntimeWarning, match=r"one output.*tuple\(\.\.\.\)") as caught:
        assert await outcomes([model(item) for item in range(4)]) == [[0], [10], [20], [30]]
    assert {warning.filename for warning in caught} == {__file__}


async def test_that_warning_reaches_a_caller_as_an_error():
    model = batched(lambda x: [np.asarray(x) * 10])
    assert RuntimeWarning in await outcomes(map(model, range(4)))
