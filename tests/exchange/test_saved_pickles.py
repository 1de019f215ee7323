"""Pickles that the first release wrote. Every later one must load them, so never write them anew.

A pickle names the module that defined its object. When that moves, keep the old path loadable.
"""

import functools
import math
import pickle
from pathlib import Path

import numpy as np
import pytest

import aarray as aa

FOLDER = Path(__file__).parent.parent / "data" / "saved" / "pickles"
#: By public name, the pickle of each function, class and method. Binary operators had none.
NAMES = pickle.loads((FOLDER / "names.pickle").read_bytes())
#: The pickles of instances. An error's key is the name of its class.
VALUES = pickle.loads((FOLDER / "values.pickle").read_bytes())

MATRIX, IDS = [[2.0, 0.0], [0.0, 1.0]], [3, 1, 3]
IDENTITY = [[1, 0], [0, 1]]
DRAWS_OF_7 = [0.8712469645759532, 0.7831434225623818, 0.7445769704444551]


def public(name):
    return functools.reduce(getattr, name.split(".")[1:], aa)


def load(key):
    return pickle.loads(VALUES[key])


def test_every_function_class_and_method_loads_as_itself():
    assert len(NAMES) == 505
    wrong = {}
    for name, data in NAMES.items():
        # `Array.sum` was `aa.sum`, so one pickle may stand for several names.
        meanings = [public(other) for other in NAMES if NAMES[other] == data]
        try:
            if (loaded := pickle.loads(data)) not in meanings:
                wrong[name] = loaded
        except (AttributeError, ImportError) as error:
            wrong[name] = error
    assert wrong == {}


@pytest.mark.parametrize("name", [key for key in VALUES if key.startswith("aarray.")])
def test_an_error_keeps_its_class_message_and_note(name):
    error = load(name)
    assert (type(error), error.args, error.__notes__) == (public(name), ("the cause",), ["a note"])


def test_a_device():
    assert load("cpu") is aa.zeros(1, device="cpu").device


@pytest.mark.skipif(
    "cpu_shared" not in aa.__array_namespace_info__().devices(), reason="needs shared memory"
)
def test_the_shared_device():
    assert load("cpu_shared") is aa.zeros(1, device="cpu_shared").device


def test_a_layout():
    layout = load("layout")
    assert (layout, layout.tag) == (aa.Layout("nChw16c"), "nChw16c")


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("generator", DRAWS_OF_7),
        ("used generator", [0.6280553215132909, 0.46873250792221055, 0.3390449078266977]),
        ("unseeded generator", [0.6017918130761203, 0.029324399887554864, 0.24720209991894282]),
    ],
)
def test_a_generator_goes_on_where_it_stopped(key, expected):
    generator = load(key)
    assert type(generator) is aa.random.Generator
    assert generator.random(3, "float64").tolist().result() == expected


def test_a_seed_governs_the_modules_samplers():
    seed, random = (pickle.loads(NAMES[f"aarray.random.{name}"]) for name in ("seed", "random"))
    seed(7)
    drawn = random(3, "float64")
    seed()
    assert drawn.tolist().result() == DRAWS_OF_7


def test_bound_methods_and_partials():
    assert load("generator's method")(3, "float64").tolist().result() == DRAWS_OF_7
    assert load("array's method")().item().result() == 3
    assert load("partial")(MATRIX).tolist().result() == [2, 1]


def test_descriptions_of_dtypes():
    assert load("finfo") == aa.finfo(aa.float16)
    assert load("namespace info").dtypes() == aa.__array_namespace_info__().dtypes()


@pytest.mark.parametrize(
    ("key", "fields"),
    [
        ("eig", {"eigenvalues": [2, 1], "eigenvectors": IDENTITY}),
        ("eigh", {"eigenvalues": [1, 2], "eigenvectors": IDENTITY[::-1]}),
        ("qr", {"Q": IDENTITY, "R": MATRIX}),
        ("slogdet", {"sign": 1, "logabsdet": math.log(2)}),
        ("svd", {"U": IDENTITY, "S": [2, 1], "Vh": IDENTITY}),
        ("unique_all", {"indices": [1, 0], "inverse_indices": [1, 0, 1], "counts": [1, 2]}),
        ("unique_counts", {"values": [1, 3], "counts": [1, 2]}),
        ("unique_inverse", {"values": [1, 3], "inverse_indices": [1, 0, 1]}),
    ],
)
def test_a_named_result(key, fields):
    result = load(key)
    fresh = getattr(aa, key)(IDS) if key.startswith("unique") else getattr(aa.linalg, key)(MATRIX)
    assert type(result) is type(fresh)
    for field, expected in fields.items():
        np.testing.assert_allclose(np.asarray(getattr(result, field)), expected, rtol=1e-6)
