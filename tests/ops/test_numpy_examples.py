"""NumPy's own docstring examples, with `np` bound to aarray. docs/numpy.md gives the share."""

import doctest

import numpy as np
import pytest

from tests.support import numpy_examples

#: The docstrings with a statement that gives something else and raises nothing, by the reason.
DIFFERENT = {
    "a scalar is a 0-d array": "bitwise_left_shift isscalar vectorize",
    "x.flat has another class": "flatiter ndarray.flat",
    "a list comes back as an array": "trim_zeros",
    "NumPy leaves the value open": "may_share_memory median nanmedian nanpercentile nanquantile "
    "percentile quantile unique_values",
}


def test_nine_in_ten_statements_agree_and_no_more_differ_in_silence():
    results = numpy_examples.outcomes()
    assert len(results) > 2000
    is_measured = np.__version__.startswith("2.4.")  # Other releases have other examples.
    share = sum(each.verdict == "agrees" for each in results) / len(results)
    assert share >= (0.9 if is_measured else 0.85)
    if is_measured:
        known = " ".join(DIFFERENT.values()).split()
        assert [r for r in results if r.verdict == "differs" and r.name not in known] == []


@pytest.mark.parametrize(
    ("text", "verdicts"),
    [
        (">>> np.arange(3) + 1", ["agrees"]),
        (">>> np.exp(-0.5)", ["differs"]),  # In float32, since NumPy's types are not set here.
        (">>> x = np.ones(1, object)\n>>> x + 1\n>>> 2", ["raises", "follows", "agrees"]),
        (">>> s = np.array(['a'])\n>>> s.size", []),
    ],
)
def test_the_comparison_tells_the_cases_apart(text, verdicts):
    examples = doctest.DocTestParser().get_examples(text)
    assert [each.verdict for each in numpy_examples.compare("", examples)] == verdicts
