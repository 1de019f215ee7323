"""SGD and AdamW: their values, their order, their state and their refusals."""

import copy
import pickle
import threading

import numpy as np
import pytest

import aarray as aa
from aarray.optim import SGD, AdamW
from tests.optim.problems import (
    RATES,
    SETTINGS,
    assert_close,
    by_formula,
    problem,
    row_gradients,
    row_problem,
    trained,
)
from tests.support.checks import values

each_setting = pytest.mark.parametrize(("name", "options"), SETTINGS, ids=str)


def everything(params, optimiser):
    return [values(x).tolist() for x in (*params, *optimiser.state_dict().values())]


@each_setting
@pytest.mark.parametrize("dtype", ["float16", aa.bfloat16, "float32", "float64", "complex128"])
def test_steps_follow_the_formulas(name, options, dtype):
    given = name, options, *problem(dtype)
    assert_close(trained(*given), by_formula(*given), dtype)


@each_setting
@pytest.mark.parametrize("wrap", [lambda step: step, aa.compile], ids=["plain", "compiled"])
def test_queued_steps_see_each_new_rate(name, options, wrap, mode, tiny_tiles):
    given = name, options, *problem("float32")
    assert_close(trained(*given, wrap=wrap), by_formula(*given), "float32")


def test_two_steps_worked_by_hand():
    w, v = aa.ones(1, "float64"), aa.ones(1, "float64")
    sgd, adam = SGD([w], 0.5, momentum=0.5), AdamW([v], 0.25, eps=0, weight_decay=1)
    for _ in range(2):
        sgd.step([[2.0]])
        adam.step([[7.0]])  # A steady gradient moves Adam by its rate.
    assert values(w) == 1 - 0.5 * 2 - 0.5 * 3
    assert values(v) == pytest.approx((1 * 0.75 - 0.25) * 0.75 - 0.25)


@pytest.mark.parametrize("is_argument", [False, True])
def test_a_whole_training_step_is_captured_once(is_argument):
    params, runs = {"w": aa.zeros(2)}, []
    params["w"].attach_grad("null")
    optimiser = SGD(params, 1)

    @aa.compile
    def train(rate, max_norm):
        runs.append(None)
        with aa.autograd.record():
            loss = (params["w"] * aa.asarray([3.0, 4.0])).sum()
        if is_argument:
            optimiser.lr = rate
        grads, norm = aa.optim.clip_grad_norm(aa.autograd.grad(loss, params), max_norm, 2, True)
        optimiser.step(grads)
        return norm

    for rate, max_norm in ((1.0, 10.0), (0.5, 1.0), (10.0, 2.0)):
        if not is_argument:
            optimiser.lr = rate
        assert values(train(rate, max_norm)) == 5
    np.testing.assert_allclose(values(params["w"]), np.array([3, 4]) * -5.1, 1e-6)
    assert len(runs) == 1


def test_the_rate_is_an_array_and_other_options_are_fixed():
    optimiser = SGD([aa.zeros(1)], 0.1)
    optimiser.lr *= 3
    assert values(optimiser.lr) == 0.1 * 3
    optimiser.lr = aa.asarray(0.5)
    for bad in (-1, float("nan")):
        with pytest.raises(ValueError, match="lr must be finite"):
            optimiser.lr = bad
    assert values(optimiser.lr) == 0.5
    with pytest.raises(AttributeError):
        optimiser.momentum = 0.9


@pytest.mark.parametrize("wrap", [lambda step: step, aa.compile], ids=["plain", "compiled"])
@pytest.mark.parametrize("stype", ["default", "row_sparse"])
@pytest.mark.parametrize("failed", [0, 1])
def test_a_failed_gradient_changes_nothing(failed, stype, wrap, mode):
    params = [aa.ones(3), aa.ones(3)]
    optimiser = AdamW(params, amsgrad=True, lazy=True)

    @wrap
    def step(grads):
        optimiser.step([grads[0], grads[1].tostype(stype)])

    step([aa.ones(3), aa.ones(3)])
    before, grads = everything(params, optimiser), [aa.ones(3), aa.ones(3)]
    grads[failed] = aa.one_hot(5, 3)
    step(grads)
    with pytest.raises(IndexError):
        aa.wait_all().result()
    assert everything(params, optimiser) == before
    step([aa.ones(3), aa.ones(3)])
    assert values(optimiser.state_dict()["optimizer.step.1"]) == 2


@pytest.mark.parametrize("stype", ["default", "row_sparse"])
def test_an_overflow_that_raises_changes_nothing(stype):
    params = [aa.ones(2), aa.ones(2, "float16")]
    optimiser = SGD(params, 1000, momentum=0.5, lazy=True)
    before = everything(params, optimiser)
    with np.errstate(over="raise"):
        task = optimiser.step([aa.ones(2), aa.full(2, 1000.0).tostype(stype)])
    with pytest.raises(FloatingPointError):
        task.result()
    assert everything(params, optimiser) == before


async def test_a_slow_gradient_holds_back_the_whole_step(gate):
    a, b = aa.zeros(2), aa.zeros(2)
    slow = aa.apply(lambda x: (gate.wait(), x)[1], aa.ones(2), shape=2, dtype="float32")
    before = a.numpy()
    task = SGD([a, b], 1).step([aa.ones(2), slow])
    after = a + b
    assert list(await before) == [0, 0]
    assert not (a.is_ready or task.done())
    assert (a.version, b.version) == (1, 1)
    gate.set()
    assert await after.tolist() == [-2, -2]


def test_a_step_from_another_thread_is_not_lost(monkeypatch):
    w = aa.zeros(1)
    optimiser, update = SGD([w], 1), SGD._update
    other = threading.Thread(target=optimiser.step, args=([[10.0]],))

    def interrupted(*arguments):
        new = update(*arguments)
        if other.ident is None:
            other.start()
            other.join(0.1)  # It ends within this only if nothing keeps it out.
        return new

    monkeypatch.setattr(SGD, "_update", interrupted)
    optimiser.step([[1.0]])
    other.join()
    assert values(w) == -11


@pytest.mark.parametrize("dtype", ["float16", aa.bfloat16])
def test_small_steps_add_up_in_16_bits_and_other_writes_count(dtype):
    w = aa.ones(2, dtype)
    optimiser = SGD([w], 2**-13)
    for _ in range(64):
        optimiser.step([aa.ones(2, dtype)])
    assert values(w).tolist() == [1 - 2**-7] * 2
    w[0] = 0
    optimiser.step([aa.ones(2, dtype)])
    assert values(w).tolist() == [-(2**-13), 1 - 2**-7]


@each_setting
@pytest.mark.parametrize("dtype", [aa.bfloat16, "float64"])
def test_a_row_sparse_gradient_gives_the_dense_result(name, options, dtype, recwarn):
    table, rows, dense = row_problem(dtype)
    found = trained(name, options, [table], row_gradients(rows, dense))
    assert_close(found, by_formula(name, options, [table], dense[:, None]), dtype)
    warned = [each for each in recwarn if each.category is aa.StorageFallbackWarning]
    assert bool(warned) == ((name, options) != ("SGD", {}))


@each_setting
def test_lazy_steps_move_only_the_rows_of_the_gradient(name, options):
    table, rows, dense = row_problem()
    ours, theirs = aa.asarray(table), aa.asarray(table)
    lazy, usual = (getattr(aa.optim, name)([x], lazy=x is ours, **options) for x in (ours, theirs))
    for present, g, grads in zip(rows, dense, row_gradients(rows, dense), strict=True):
        tables = [theirs, *(x for x in usual.state_dict().values() if x.ndim)]
        absent = np.setdiff1d(range(4), present)
        kept = [x[absent] for x in tables]
        usual.step([g])
        for x, old in zip(tables, kept, strict=True):
            x[absent] = old
        lazy.step(grads)
        assert everything([ours], lazy) == everything([theirs], usual)


def test_views_layouts_and_csr_gradients():
    flat, laid = aa.zeros(12), aa.zeros((2, 3)).to_layout(aa.Layout("ba"))
    params = [flat[::2].reshape(2, 3), flat[1::2].reshape(3, 2).T, laid]
    g = aa.asarray([[0.0, 0, 0], [1, 2, 3]])
    SGD(params, 1).step([g.tostype("csr"), g.tostype("row_sparse"), g.tostype("row_sparse")])
    assert all((values(x) == -values(g)).all() for x in params)


@pytest.mark.parametrize("stype", ["default", "row_sparse"])
def test_without_gradients_it_takes_those_attached(stype):
    w, frozen = aa.ones(2), aa.ones(2)
    w.attach_grad("add", stype)
    optimiser = SGD([w, frozen], 0.25)
    for expected in (0.5, 0.25):
        with aa.autograd.record():
            (w * w * frozen).sum().backward()
            optimiser.step()  # It is never recorded.
        optimiser.zero_grad(set_to_none=True)
        assert values(w).tolist() == [expected] * 2
    assert (w.grad.stype, frozen.version) == (stype, 0)


@pytest.mark.parametrize("suffix", ["params", "npz", "safetensors"])
@pytest.mark.parametrize(("name", "options"), [SETTINGS[2], SETTINGS[6]], ids=str)
def test_training_goes_on_exactly_from_a_file(name, options, suffix, tmp_path):
    if suffix == "safetensors":
        pytest.importorskip("safetensors")
    (start, steps), path = problem(aa.bfloat16), tmp_path / f"checkpoint.{suffix}"
    first = dict(zip("abcd", map(aa.asarray, start), strict=True))
    second = {key: aa.zeros_like(first[key]) for key in "dcba"}
    old, new = (getattr(aa.optim, name)(each, **options) for each in (first, second))
    steps = [dict(zip("abcd", grads, strict=True)) for grads in steps]
    old.lr = RATES[0]
    for grads in steps[:2]:
        old.step(grads)
    aa.save(path, first | old.state_dict())
    for grads in steps[2:]:
        old.step(grads)
    saved = aa.load(path).result()
    aa.assign(second, {key: saved[key] for key in second})
    new.load_state_dict(saved)
    for grads in steps[2:]:
        new.step(grads)
    found = second | new.state_dict()
    for key, x in (first | old.state_dict()).items():
        assert values(x).tobytes() == values(found[key]).tobytes(), key


def test_state_that_does_not_fit_is_refused_whole():
    params = [aa.ones(2)]
    optimiser = AdamW(params, 0.5)
    before = everything(params, optimiser)
    for other, problem_found in (
        (AdamW(params, amsgrad=True), r"unexpected 'optimizer\.max_exp_avg_sq\.0'"),
        (SGD(params), r"lack 'optimizer\.exp_avg\.0'"),
        (AdamW([aa.ones(1)]), r"exp_avg\.0' has shape \(1,\), not \(2,\)"),
    ):
        with pytest.raises(ValueError, match=problem_found):
            optimiser.load_state_dict(other.state_dict())
    assert everything(params, optimiser) == before


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda w: SGD(w), TypeError, r"as in SGD\(\[w\]\)"),
        (lambda w: SGD([]), ValueError, "no parameters"),
        (lambda w: SGD([{"params": [w]}]), TypeError, "no parameter groups"),
        (lambda w: SGD([np.ones(2)]), TypeError, "only to an Array"),
        (lambda w: SGD({"n": aa.arange(2)}), TypeError, "'n'.*int64"),
        (lambda w: SGD([w.tostype("row_sparse")]), TypeError, "must be dense"),
        (lambda w: SGD([aa.broadcast_to(w, (2, 2))]), ValueError, "read-only"),
        (lambda w: SGD({"a": w, "b": w[1:]}), ValueError, "'a' and 'b' share memory"),
        (lambda w: SGD([w], -1), ValueError, "lr must"),
        (lambda w: SGD([w], "1"), TypeError, "lr"),
        (lambda w: SGD([w], nesterov=True), ValueError, "nesterov"),
        (lambda w: SGD([w], 1, 0.9, 0.1, nesterov=True), ValueError, "nesterov"),
        (lambda w: AdamW([w], betas=(0.9, 1)), ValueError, "betas"),
        (lambda w: AdamW([w], betas=0.9), ValueError, "betas"),
        (lambda w: AdamW([w], eps=float("nan")), ValueError, "eps"),
        (lambda w: SGD([w], differentiable=True), NotImplementedError, "SGD: differentiable"),
        (lambda w: AdamW([w], differentiable=True), NotImplementedError, "AdamW: differentiable"),
        (lambda w: pickle.dumps(SGD([w])), TypeError, "state_dict"),
        (lambda w: copy.deepcopy(AdamW([w])), TypeError, "state_dict"),
        (lambda w: SGD([w]).step(), ValueError, r"no parameter has a \.grad"),
        (lambda w: SGD([w]).step(lambda: w), TypeError, "no closure"),
        (lambda w: SGD([w]).step(w), TypeError, "came in a list"),
        (lambda w: SGD([w]).step([w, w]), ValueError, "2 gradients for 1"),
        (lambda w: SGD([w]).step([w[:1]]), ValueError, r"shape \(1,\), and not \(2,\)"),
        (lambda w: SGD([w]).step([w * 1j]), TypeError, "complex64"),
        (lambda w: SGD({"w": w}).step([w]), TypeError, "came in a dict"),
        (lambda w: SGD({"w": w}).step({"v": w}), ValueError, "lack 'w' and .* unexpected 'v'"),
    ],
)
def test_mistakes_are_named_at_the_call(call, error, text):
    w = aa.ones(2)
    with pytest.raises(error, match=text):
        call(w)
    assert w.version == 0
