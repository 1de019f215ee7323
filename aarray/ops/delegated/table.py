"""The table of NumPy's functions that aarray queues as they are, and of names that it shares."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from numpy import (
    False_,
    True_,
    broadcast,
    common_type,
    dtypes,
    einsum_path,
    exceptions,
    get_printoptions,
    geterr,
    geterrcall,
    iscomplexobj,
    isrealobj,
    iterable,
    little_endian,
    may_share_memory,
    min_scalar_type,
    ndenumerate,
    ndindex,
    printoptions,
    promote_types,
    set_printoptions,
    seterr,
    seterrcall,
    typecodes,
    typing,
)

from aarray.core import geometry
from aarray.core.handle import is_array, known_ndim
from aarray.interop.delegation import cumulative_shape, reduced_shape, same_shape, shape_of
from aarray.ops.delegated import rows
from aarray.ops.delegated.composed import atleast_3d, dsplit, fromfunction, rot90


def _ndim(x: Any) -> int:
    """This waits for a shape that is unknown, since the number of results depends on it."""
    return (known_ndim(x) or x.ndim) if is_array(x) else len(shape_of(x))


def _gradients(given: Mapping[str, Any]) -> int:
    axis = given.get("axis")
    return (
        1 if isinstance(axis, int) else len(geometry.as_axes("gradient", axis, _ndim(given["f"])))
    )


def _histogram_parts(given: Mapping[str, Any]) -> int:
    sample = given["sample"]
    if _ndim(sample) < 2:
        return 2
    return 1 + (len(sample) if isinstance(sample, list | tuple) else int(sample.shape[1]))


# Ufuncs
bitwise_count = rows.ufunc("bitwise_count")
divmod = rows.ufunc_of_two_results("divmod")
fabs = rows.ufunc("fabs")
float_power = rows.binary_ufunc("float_power")
frexp = rows.ufunc_of_two_results("frexp")
gcd = rows.binary_ufunc("gcd")
heaviside = rows.binary_ufunc("heaviside")
lcm = rows.binary_ufunc("lcm")
ldexp = rows.binary_ufunc("ldexp")
logaddexp2 = rows.binary_ufunc("logaddexp2")
matvec = rows.ufunc("matvec")
modf = rows.ufunc_of_two_results("modf")
spacing = rows.ufunc("spacing")
vecmat = rows.ufunc("vecmat")

# Other functions of each element
angle = rows.one("angle", same_shape)
asarray_chkfinite = rows.one("asarray_chkfinite", same_shape)
fix = rows.one("fix", same_shape)
i0 = rows.one("i0", same_shape)
iscomplex = rows.one("iscomplex", same_shape)
isneginf = rows.one("isneginf", same_shape)
isposinf = rows.one("isposinf", same_shape)
isreal = rows.one("isreal", same_shape)
real_if_close = rows.one("real_if_close")
sinc = rows.one("sinc", same_shape)

# Reductions and differences
array_equiv = rows.one("array_equiv", lambda name, given: ())
ediff1d = rows.one("ediff1d")
gradient = rows.one_or_several("gradient", _gradients, same_shape)
nanargmax = rows.one("nanargmax", reduced_shape)
nanargmin = rows.one("nanargmin", reduced_shape)
nancumprod = rows.one("nancumprod", cumulative_shape)
nancumsum = rows.one("nancumsum", cumulative_shape)
nanprod = rows.one("nanprod", reduced_shape)
trapezoid = rows.one("trapezoid")

# Signals
bartlett = rows.window("bartlett")
blackman = rows.window("blackman")
correlate = rows.one("correlate")
hamming = rows.window("hamming")
hanning = rows.window("hanning")
kaiser = rows.window("kaiser")
unwrap = rows.one("unwrap", same_shape)

# Histograms. Their counts are floats, which single precision would round.
histogram2d = rows.several("histogram2d", 3, numpy_types=True)
histogram_bin_edges = rows.one("histogram_bin_edges")
histogramdd = rows.packed(
    "histogramdd",
    _histogram_parts,
    lambda parts: (parts[0], parts[1:]),
    numpy_types=True,
    keeps_lists=True,
)

# Polynomials
poly = rows.one("poly")
polyadd = rows.one("polyadd")
polyder = rows.one("polyder")
polydiv = rows.several("polydiv", 2)
polyfit = rows.one_or_several(
    "polyfit", lambda given: 5 if given.get("full") else 2 if given.get("cov") else 1
)
polyint = rows.one("polyint")
polymul = rows.one("polymul")
polysub = rows.one("polysub")
polyval = rows.one("polyval")
roots = rows.one("roots")

# Sets and sorting
intersect1d = rows.one_or_several(
    "intersect1d", lambda given: 3 if given.get("return_indices") else 1
)
lexsort = rows.one("lexsort")
setdiff1d = rows.one("setdiff1d")
setxor1d = rows.one("setxor1d")
sort_complex = rows.one("sort_complex", same_shape)
union1d = rows.one("union1d")

# Making and rearranging
block = rows.one("block", keeps_lists=True)
diagflat = rows.one("diagflat")
geomspace = rows.one("geomspace")
insert = rows.one("insert")
packbits = rows.one("packbits")
resize = rows.one("resize")
tri = rows.one("tri")
trim_zeros = rows.one("trim_zeros")
unpackbits = rows.one("unpackbits")
vander = rows.one("vander")

# Selecting, and writing in place
choose = rows.one("choose")
compress = rows.one("compress")
extract = rows.one("extract")
place = rows.in_place("place", "arr")
put = rows.in_place("put", "a")
putmask = rows.in_place("putmask", "a")
select = rows.one("select")

# Indices
diag_indices = rows.several("diag_indices", lambda given: given.get("ndim", 2))
diag_indices_from = rows.several("diag_indices_from", lambda given: _ndim(given["arr"]))
mask_indices = rows.several("mask_indices", 2)
ravel_multi_index = rows.one("ravel_multi_index")
tril_indices = rows.several("tril_indices", 2)
tril_indices_from = rows.several("tril_indices_from", 2)
triu_indices = rows.several("triu_indices", 2)
triu_indices_from = rows.several("triu_indices_from", 2)

# Those that call a function of the user's
apply_along_axis = rows.one("apply_along_axis", keeps_lists=True)
apply_over_axes = rows.one("apply_over_axes", keeps_lists=True)
piecewise = rows.one("piecewise", keeps_lists=True)
vectorize = rows.vectorizing("vectorize")

# numpy.linalg
cond = rows.one("linalg.cond")
multi_dot = rows.one("linalg.multi_dot")
tensorinv = rows.one("linalg.tensorinv")
tensorsolve = rows.one("linalg.tensorsolve")

LINALG = ["cond", "multi_dot", "tensorinv", "tensorsolve"]
__all__ = [
    "False_",
    "True_",
    "angle",
    "apply_along_axis",
    "apply_over_axes",
    "array_equiv",
    "asarray_chkfinite",
    "atleast_3d",
    "bartlett",
    "bitwise_count",
    "blackman",
    "block",
    "broadcast",
    "choose",
    "common_type",
    "compress",
    "correlate",
    "diag_indices",
    "diag_indices_from",
    "diagflat",
    "divmod",
    "dsplit",
    "dtypes",
    "ediff1d",
    "einsum_path",
    "exceptions",
    "extract",
    "fabs",
    "fix",
    "float_power",
    "frexp",
    "fromfunction",
    "gcd",
    "geomspace",
    "get_printoptions",
    "geterr",
    "geterrcall",
    "gradient",
    "hamming",
    "hanning",
    "heaviside",
    "histogram2d",
    "histogram_bin_edges",
    "histogramdd",
    "i0",
    "insert",
    "intersect1d",
    "iscomplex",
    "iscomplexobj",
    "isneginf",
    "isposinf",
    "isreal",
    "isrealobj",
    "iterable",
    "kaiser",
    "lcm",
    "ldexp",
    "lexsort",
    "little_endian",
    "logaddexp2",
    "mask_indices",
    "matvec",
    "may_share_memory",
    "min_scalar_type",
    "modf",
    "nanargmax",
    "nanargmin",
    "nancumprod",
    "nancumsum",
    "nanprod",
    "ndenumerate",
    "ndindex",
    "packbits",
    "piecewise",
    "place",
    "poly",
    "polyadd",
    "polyder",
    "polydiv",
    "polyfit",
    "polyint",
    "polymul",
    "polysub",
    "polyval",
    "printoptions",
    "promote_types",
    "put",
    "putmask",
    "ravel_multi_index",
    "real_if_close",
    "resize",
    "roots",
    "rot90",
    "select",
    "set_printoptions",
    "setdiff1d",
    "seterr",
    "seterrcall",
    "setxor1d",
    "sinc",
    "sort_complex",
    "spacing",
    "trapezoid",
    "tri",
    "tril_indices",
    "tril_indices_from",
    "trim_zeros",
    "triu_indices",
    "triu_indices_from",
    "typecodes",
    "typing",
    "union1d",
    "unpackbits",
    "unwrap",
    "vander",
    "vecmat",
    "vectorize",
]
