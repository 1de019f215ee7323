"""Each layer gives NumPy's values, whatever its arguments and its input's layout."""

import numpy as np
import pytest

from aarray import nn
from tests.support.onednn import assert_as_numpy, norm, normal, ready, stored

LAYOUTS = [None, "nhwc", "nChw8c", "nChw16c", "aBcd3b"]
SPECIAL = [np.nan, np.inf, -np.inf]


@pytest.mark.parametrize("seed", range(40))
def test_random_blocks(seed):
    rng = np.random.default_rng(seed)
    groups, inputs, outputs = (int(rng.choice(c)) for c in ([1, 1, 2, 9], [1, 3, 16], [1, 5, 32]))
    size, stride, dilation = rng.integers(1, (4, 4, 3), (2, 3)).T.tolist()
    padding = "same" if stride == [1, 1] else rng.integers(0, 4, 2).tolist()
    values = normal(rng.integers(1, 3), groups * inputs, *rng.integers(5, 12, 2))
    if seed % 2:
        values.flat[rng.integers(values.size)] = SPECIAL[seed % 3]
    x = stored(values).to_layout(LAYOUTS[seed % 5])
    weight, statistics = ready(groups * outputs, inputs, *size), norm(groups * outputs)
    bias, normalises, adds, rectifies = rng.random(4) < 0.6
    bias = ready(groups * outputs) if bias else None

    def block():
        y = nn.conv2d(x, weight, bias, stride, padding, dilation, groups)
        y = nn.batch_norm(y, *statistics) if normalises else y
        y = ready(*y.shape) + y if adds else y
        return nn.relu(y) if rectifies else y

    assert_as_numpy(block)


@pytest.mark.parametrize("layout", LAYOUTS[:4])
@pytest.mark.parametrize(
    "pool",
    [
        lambda x: nn.max_pool2d(x, 3, 2, 1),
        lambda x: nn.max_pool2d(x, (2, 3), ceil_mode=True),
        lambda x: nn.avg_pool2d(x, 3, 2, 1),
        lambda x: nn.avg_pool2d(x, (3, 2), (3, 2), 1, ceil_mode=True, count_include_pad=False),
    ],
)
def test_pooling_in_each_layout(ran, pool, layout):
    x = ready(2, 11, 9, 10).to_layout(layout)
    assert_as_numpy(lambda: pool(x))
    if layout in (None, "nhwc"):  # Which blocks have a kernel depends on the processor.
        assert "pooling" in ran
        assert pool(x).layout == x.layout


@pytest.mark.parametrize(
    "pool",
    [
        lambda x: nn.max_pool2d(x[..., :2, :2], 2, 1, 1, dilation=3),
        lambda x: nn.max_pool2d(x[0], 2),
        lambda x: nn.max_pool2d(x[:, ::-2], 2),
        lambda x: nn.max_pool2d(x[:0], 2),
        lambda x: nn.avg_pool2d(x, 2, ceil_mode=True),
        lambda x: nn.avg_pool2d(x, 2, divisor_override=3),
        lambda x: nn.avg_pool2d(x.astype(np.float64), 2),
    ],
)
def test_unusual_pooling(pool):
    assert_as_numpy(lambda: pool(ready(2, 11, 9, 10).to_layout("nChw8c")))


@pytest.mark.parametrize("special", SPECIAL)
@pytest.mark.parametrize("pool", [nn.max_pool2d, nn.avg_pool2d])
def test_pooling_special_values(pool, special):
    values = normal(1, 16, 6, 6)
    values[0, 3, :2, :3] = special
    (y,) = assert_as_numpy(lambda: pool(stored(values).to_layout("nhwc"), 2))
    np.testing.assert_equal(y[0, 3, 0, 0], special)


def test_a_fused_relu_is_numpys_to_the_bit(ran):
    line = np.array([*SPECIAL, -1e38, -1, -1e-30, 0, 1e-30, 1, 1e38], np.float32)
    x, weight = stored(line.reshape(1, 1, 1, -1)), stored(np.ones((16, 1, 1, 1), np.float32))
    y = nn.relu(nn.conv2d(x, weight)).numpy().result()
    assert "convolution" in ran
    assert y[0, 5].tobytes() == np.maximum(line, 0).tobytes()


@pytest.mark.parametrize("special", SPECIAL)
def test_a_weight_that_is_not_finite_meets_the_padding(special):
    weight = normal(4, 3, 3, 3)
    weight[1, 0, 0, 0] = special
    (y,) = assert_as_numpy(lambda: nn.conv2d(ready(1, 3, 5, 5), weight, padding=1))
    assert np.isnan(y[0, 1, 1, 0])  # There the weight meets the padding on the left.


def test_a_variance_of_zero_is_not_folded():
    x, weight, zeros = ready(1, 3, 5, 5), ready(4, 3, 3, 3), stored(np.zeros(4, np.float32))
    assert_as_numpy(lambda: nn.batch_norm(nn.conv2d(x, weight), zeros + 1, zeros, eps=0))


def test_padded_channels_stay_zero_beside_an_infinity():
    y = nn.conv2d(np.full((1, 3, 8, 8), np.inf, np.float32), np.ones((5, 3, 3, 3), np.float32))
    with y.read(raw=True) as raw:
        assert np.count_nonzero(raw) == y.size


def test_views_as_operands():
    x, weight, bias = ready(3, 8, 9, 9).to_layout("nChw8c"), ready(3, 3, 4, 16), ready(32)
    assert_as_numpy(lambda: nn.conv2d(x[1, ::-2], weight.T, bias[::2]))


def test_errstate_that_raises_is_obeyed():
    huge = np.full((1, 1, 8, 8), 3e38, np.float32)
    with np.errstate(over="raise"):
        y = nn.avg_pool2d(huge, 2)
    with pytest.raises(FloatingPointError):
        y.wait_to_read().result()
