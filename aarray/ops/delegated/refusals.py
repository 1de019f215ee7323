"""NumPy's names that aarray does not have, with why and what to use."""

_STAYS = "Keep those in NumPy"
_SNAPSHOT = "Call NumPy's on `await x.numpy()`."
_LEGACY = "NumPy keeps it only for old code."

REASONS = {
    name: reason
    for names, reason in {
        "bytes_ char character flexible object_ str_ strings": (
            f"Arrays hold numbers and bools, not strings or objects. {_STAYS}, or number them "
            "with np.unique(values, return_inverse=True)."
        ),
        "busday_count busday_offset busdaycalendar datetime64 datetime_as_string datetime_data "
        "is_busday isnat timedelta64": (
            f"Arrays hold numbers and bools, not dates. {_STAYS}, or convert them with "
            '.astype("int64").'
        ),
        "rec recarray record void": (
            "Arrays have no structured dtypes. Use a dict with an array for each field."
        ),
        "ma": "Arrays have no masks. Pass where= to a reduction, or use NaN and nanmean.",
        "clongdouble complex192 complex256 float96 float128 longdouble": (
            "Arrays have no extended precision. Use float64 or complex128."
        ),
        "array2string array_repr array_str base_repr binary_repr format_float_positional "
        "format_float_scientific": f"It gives a string, which cannot be queued. {_SNAPSHOT}",
        "fromfile fromregex fromstring genfromtxt loadtxt savetxt": (
            "It would block on text or a file. Use aa.load and aa.save, or call NumPy's through "
            "asyncio.to_thread."
        ),
        "savez savez_compressed": 'Use `await aa.save("name.npz", {"x": x})`.',
        "memmap": "Use aa.load(path, mmap=True).",
        "asfortranarray isfortran require": (
            "New arrays are always row-major. Use ascontiguousarray, or x.T for the other order."
        ),
        "flatiter nditer nested_iters": (
            "It would reach memory out of turn. Use NumPy's inside a hold, as `x.write()` gives."
        ),
        "frompyfunc ufunc": "It is for NumPy's own ufuncs. Use vectorize, or aa.apply.",
        "emath polynomial": "Run its functions on a worker, with aa.apply(function, x).",
        "asmatrix matrix": f"{_LEGACY} Use arrays with two axes, and @ for their product.",
        "bmat": f"{_LEGACY} Use block.",
        "in1d": f"{_LEGACY} Use isin.",
        "poly1d": f"{_LEGACY} Keep the coefficients in an array, and use polyval.",
        "rollaxis": f"{_LEGACY} Use moveaxis.",
        "row_stack": f"{_LEGACY} Use vstack.",
        "trapz": f"{_LEGACY} Use trapezoid.",
        "ScalarType core ctypeslib f2py get_include getbufsize info mintypecode sctypeDict "
        "setbufsize show_config show_runtime test typename": (
            "It concerns NumPy itself, and not arrays. Import it from numpy."
        ),
    }.items()
    for name in names.split()
}
