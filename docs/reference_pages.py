"""A Sphinx extension that writes the reference's pages from the public names."""

import inspect
from pathlib import Path

import aarray as aa

#: The top level's pages, each with the modules whose names it has. The first that fits counts.
CHAPTERS = {
    "Arrays": ("aarray.array", "aarray.core.layouts"),
    "Creating arrays": ("aarray.ops.creation", "aarray.ops.grids", "aarray.ops.sources"),
    "Types and devices": ("aarray.ops.inspection", "aarray.core.devices"),
    "Elementwise functions": ("aarray.ops.elementwise",),
    "Shapes and views": ("aarray.ops.shape",),
    "Indexing and assigning": ("aarray.ops.index",),
    "Reductions and statistics": ("aarray.ops.reduce", "aarray.ops.signals"),
    "Searching and sorting": ("aarray.ops.search",),
    "Products": ("aarray.ops.linalg",),
    "Your own functions": ("aarray.plan", "aarray.ops.custom", "aarray.interop.running"),
    "Files": ("aarray.io",),
    "Profiles and metrics": ("aarray.watching",),
    "Errors and warnings": ("aarray.core.errors", "aarray_engine.errors"),
    "Waiting and settings": ("aarray",),
}


def is_ours(thing):
    return callable(thing) and (getattr(thing, "__module__", None) or "").startswith("aarray")


def entry(module, name):
    if inspect.isclass(thing := getattr(module, name)):
        if issubclass(thing, Exception):
            return f".. autoexception:: {name}\n   :show-inheritance:\n"
        text = f".. autoclass:: {name}\n   :members:\n   :inherited-members: object, tuple\n"
        return text + ("   :special-members: __dlpack__\n" if thing is aa.Array else "")
    return f".. autofunction:: {name}\n"


def page(title, module, names, introduction=""):
    summaries = "".join(f"   {name}\n" for name in names)
    parts = [f"{title}\n{'=' * len(title)}\n", introduction]
    if names:
        parts += [f".. currentmodule:: {module.__name__}\n", f".. autosummary::\n\n{summaries}"]
    return "\n".join([*parts, *(entry(module, name) for name in names)])


def listed(names):
    return ", ".join(f"``{name}``" for name in sorted(names, key=str.lower))


def submodule_pages(module):
    for name in module.__all__:
        if inspect.ismodule(inner := getattr(module, name)):
            shared = [x for x in inner.__all__ if getattr(aa, x, None) is getattr(inner, x)]
            own = [x for x in inner.__all__ if is_ours(getattr(inner, x)) and x not in shared]
            text = f".. automodule:: {inner.__name__}\n"
            if shared:
                text += f"\nIt also has the top level's {listed(shared)}.\n"
            if own:
                yield inner.__name__, page(inner.__name__, inner, own, text)
            yield from submodule_pages(inner)


def other_names(aliases):
    numpys = [x for x in aa.__all__ if not (is_ours(y := getattr(aa, x)) or inspect.ismodule(y))]
    late = {*dir(aa), *(f"linalg.{x}" for x in dir(aa.linalg) if x not in vars(aa.linalg))}
    late = [x for x in late - {*aa.__all__} if not x.startswith("_") and x not in vars(aa)]
    rows = "".join(f"* ``{name}`` is `aarray.{own}`.\n" for name, own in sorted(aliases.items()))
    return (
        ".. _other-names:\n\nOther names\n===========\n\n"
        f"These are second spellings:\n\n{rows}\n"
        f"These types, constants and helpers are as in NumPy: {listed(numpys)}. "
        "``bfloat16`` is that of ``ml_dtypes``.\n\n"
        "These are :doc:`the rest of NumPy <../numpy>`, and ``help`` gives NumPy's own text for "
        f"each: {listed(late)}.\n"
    )


def pages():
    public = [*aa.__all__, "compile"]  # `import *` leaves that one out.
    ours = {name: thing for name in public if is_ours(thing := getattr(aa, name))}
    own_names = {name: getattr(thing, "__name__", name) for name, thing in ours.items()}
    aliases = {name: own for name, own in own_names.items() if own != name and own in ours}
    left = sorted(ours.keys() - aliases.keys(), key=str.lower)
    for title, homes in CHAPTERS.items():
        names = [name for name in left if ours[name].__module__.startswith(homes)]
        left = [name for name in left if name not in names]
        yield title.lower().replace(" ", "-"), page(title, aa, names)
    yield from submodule_pages(aa)
    yield "other-names", other_names(aliases)


def write(app):
    folder, texts = Path(app.srcdir, "reference"), dict(pages())
    contents = "".join(f"   {name}\n" for name in texts)
    texts["index"] = (
        "Reference\n=========\n\nEverything here is public, and stays in every later release. "
        "Other modules, ``aarray_engine`` among them, may change. The examples assume "
        "``import aarray as aa`` and ``import numpy as np``, and a place where you can ``await``, "
        f"such as ``python -m asyncio``.\n\n.. toctree::\n   :maxdepth: 1\n\n{contents}"
    )
    folder.mkdir(exist_ok=True)
    for old in folder.glob("*.rst"):
        old.unlink()
    for name, text in texts.items():
        (folder / f"{name}.rst").write_text(text, encoding="utf-8")


def setup(app):
    app.setup_extension("sphinx.ext.autosummary")
    app.connect("builder-inited", write, priority=100)
    return {"parallel_read_safe": True}
