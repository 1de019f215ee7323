"""What a compiled function may do gives the values that plain calls give."""

import numpy as np
import pytest

import aarray as aa


def both(make):
    """What `make(wrap)` returns with and without compiling, which must be the same."""
    plain, compiled = make(lambda fn: fn), make(aa.compile)
    for got, expected in zip(compiled, plain, strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)
    return [np.asarray(x) for x in compiled]


@pytest.mark.parametrize("size", [4, 1 << 17])
def test_draws(size, mode):
    def make(wrap):
        rng = aa.random.Generator(5)

        @wrap
        def draw(scale):
            rng.random(3)  # Never computed, but it takes its turn.
            return rng.standard_normal(size) * scale + aa.random.uniform(size=size)

        found = []
        for seed in (1, 2):
            aa.random.seed(seed)
            found += [draw(1.0), rng.random(2), draw(1.0)]
        return found

    found = both(make)
    assert not np.array_equal(found[0], found[2])


@pytest.mark.parametrize("how", ["grad", "backward"])
def test_training_with_a_step_count_in_an_array(how, mode):
    def make(wrap):
        w, count = aa.asarray(np.linspace(-1, 1, 12, dtype="float32").reshape(4, 3)), aa.zeros(())
        w.attach_grad()

        @wrap
        def step(w, x, labels, rate):
            with aa.autograd.record():
                loss = aa.nn.cross_entropy(aa.nn.relu(x @ w), labels)
            if how == "backward":
                loss.backward()
            gradient = w.grad if how == "backward" else aa.autograd.grad(loss, w)
            count[...] += 1
            aa.assign([w], [-rate / aa.sqrt(count) * gradient], req="add")
            return loss

        x, labels = aa.eye(4), aa.asarray([2, 2, 1, 2])
        return [*(step(w, x, labels, rate) for rate in (0.5, 0.25, 0.5)), w, w.grad, count]

    first, second, third, *_ = both(make)
    assert first > second > third


def test_under_an_outer_record_it_has_gradients():
    cube, x = aa.compile(lambda x: x**3), aa.full((), 2.0)
    x.attach_grad()
    cube(x)
    with aa.autograd.record():
        y = cube(x)
    assert aa.autograd.grad(y, x).item().result() == 12


def test_a_write_inside_is_seen_by_a_tape_outside():
    x = aa.ones(2)
    x.attach_grad()
    with aa.autograd.record():
        y = aa.sum(x * x)
    aa.compile(lambda x: aa.assign([x], [x + 1]) and None)(x)
    with pytest.raises(aa.AarrayError, match="written"):
        y.backward()


def test_other_compiled_functions_and_apply():
    def make(wrap):
        inner = wrap(lambda x, by: aa.apply(np.cumsum, x * by, shape=4, dtype="float32"))
        outer = wrap(lambda x, by: inner(inner(x, by), by + 1) + inner(x, 3.0))
        return [outer(aa.arange(4.0), by) for by in (1.0, 2.0)]

    both(make)


def test_shapes_that_depend_on_the_data_can_be_returned():
    def make(wrap):
        positive = wrap(lambda x: x[x > 0])
        return [positive(aa.asarray(values)) for values in ([1, -1, 2], [-1, -1, 3], [1, 2, 3])]

    assert [len(x) for x in both(make)] == [2, 1, 3]


def test_floats_as_operands_of_any_operator():
    def make(wrap):
        @wrap
        def use(x, v):
            x[:1] = v
            return [
                *(aa.full(2, v), aa.full_like(x, v), aa.asarray(v), aa.clip(x, -v, v)),
                *(aa.where(x > v, v, x), aa.maximum(v, x), v**x, x.astype("float16") * v),
            ]

        return [y for v in (1.5, 0.1) for y in use(aa.arange(4.0), v)]

    both(make)


def test_sparse_arrays_run_step_by_step():
    def make(wrap):
        table = aa.eye(3).tostype("csr")
        closing, taking = wrap(lambda x: table @ x), wrap(lambda table, x: table @ x)
        return [
            f(aa.full((3, 2), n)) for n in (1, 2) for f in (closing, lambda x: taking(table, x))
        ]

    both(make)


def test_a_network_sees_writes_to_its_weights():
    def make(wrap):
        rng = np.random.default_rng(0)
        w, x = (
            aa.asarray(rng.integers(-2, 3, s).astype("f"))
            for s in [(16, 16, 3, 3), (2, 16, 32, 32)]
        )

        def layers(x, w):
            return aa.nn.max_pool2d(
                aa.nn.relu(aa.nn.conv2d(aa.nn.conv2d(x, w, padding=1) + x, w)), 2
            )

        closing, taking, found = wrap(lambda x: layers(x, w)), wrap(layers), []
        for _ in range(3):
            found += [closing(x), taking(x, w), taking(x, -w), taking(closing(x)[:, :, :8, :8], w)]
            w[0] += 1
        return found

    both(make)


def test_an_ndarray_that_it_makes_and_changes():
    def add_rows(x):
        rows = np.zeros((3, 2), "float32")
        for _ in range(3):
            x = x + rows[0]
            rows[0] += 1
        return x

    both(lambda wrap: [wrap(add_rows)(aa.zeros(2))])


def test_a_view_of_an_ndarray_that_it_closes_over():
    def make(wrap):
        rows = np.zeros((3, 2), aa.bfloat16)
        add = wrap(lambda x: x + rows[::-1, 1])
        first = add(aa.zeros(3))
        rows[0] = 5
        return [first, add(aa.zeros(3))]

    both(make)


def test_the_tape_passes_through_its_arguments_and_results():
    def make(wrap):
        w = aa.ones(2)
        w.attach_grad()

        @wrap
        def forward(h):
            with aa.autograd.record():
                return aa.sum(h * w)

        found = []
        for _ in range(2):
            with aa.autograd.record():
                h = w * 2
            for given in (h, aa.ones(2)):
                wrap(lambda loss: loss.backward() and None)(forward(given))
                found.append(w.grad.copy())
        return found

    assert [x[0] for x in both(make)] == [4, 1, 4, 1]


def test_attaching_a_gradient_later():
    def make(wrap):
        w, frozen = aa.ones(2), aa.ones(2)

        @wrap
        def step(x):
            with aa.autograd.record():
                loss = aa.sum(w * frozen * x)
            loss.backward()

        for scale, attached in enumerate([w, w, frozen], 1):
            attached.attach_grad()
            step(aa.full(2, float(scale)))
        return [w.grad, frozen.grad]

    assert [x[0] for x in both(make)] == [3, 3]


def test_a_float_is_a_float_and_can_be_written():
    def make(wrap):
        @wrap
        def write(x, v, strong):
            aa.copyto(x[:1], v)
            aa.assign([x[1:]], [-v])
            aa.add_at(x, [0, 0], v)
            return np.maximum(x, v) * isinstance(v, float) * np.isscalar(v) * strong

        return [write(aa.zeros(2), v, np.float64(v)) for v in (0.1, 2.0)]

    both(make)
