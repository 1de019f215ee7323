"""The `aarray` command: `inspect`, `convert` and `info`."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import platform
import sys
import unicodedata
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, NoReturn

import threadpoolctl

import aarray as aa
import aarray_engine as engine
from aarray.core import devices
from aarray.io import formats, loading, saving
from aarray.io.source import Entry, Unloadable, shown

#: Smaller files are done before anyone could read a progress line.
PROGRESS_BYTES = 50_000_000

_PACKAGES = ("numpy", "scipy", "ml_dtypes", "pillow")
_MAX_COLUMN = 60

_INSPECT_HELP = """List the names, shapes, dtypes, storage types and stored sizes of a file's
members, and its metadata. Control characters are shown as escapes. The JSON is an object with
format, nbytes, arrays and metadata. Each array has name, which is null in a list, shape, dtype,
stype and nbytes. For a member that cannot be loaded, stype is null, and so are shape and dtype if
it records none."""
_CONVERT_HELP = """Load a file or a sharded checkpoint, and save it as one file. For safetensors, a
list's arrays are named arr_0 and so on, and a lone array is named after SOURCE. For npy, the file's
only array is taken. Metadata is kept if both files are safetensors. Standard error says when it is
left out and when float8 is written as bfloat16, and shows progress from 50 MB on."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, _printable(f"{self.prog}: {message}. See `{self.prog} --help`.") + "\n")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _Parser(prog="aarray", description="Look into files of arrays, and convert them.")
    parser.add_argument("--version", action="version", version=f"aarray {aa.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    command = commands.add_parser(
        "inspect", help="list the arrays in a file or a checkpoint", description=_INSPECT_HELP
    )
    command.add_argument("file", metavar="FILE")
    command.add_argument("--json", action="store_true", help="print JSON")
    command.set_defaults(run=_inspect)
    command = commands.add_parser(
        "convert", help="rewrite a file in another format", description=_CONVERT_HELP
    )
    command.add_argument("source", metavar="SOURCE")
    command.add_argument("target", metavar="TARGET")
    command.add_argument("--format", choices=formats.WRITERS, help="by default, TARGET's suffix")
    command.add_argument("--names", nargs="+", metavar="NAME", help="take only these arrays")
    command.set_defaults(run=_convert)
    commands.add_parser("info", help="print versions, devices and threads").set_defaults(run=_info)
    options = parser.parse_args(arguments)
    try:
        options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # As after `| head`. Python would flush again at exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        print("aarray: interrupted", file=sys.stderr)
        return 130
    except Exception as error:
        print(_printable(f"aarray: {str(error) or type(error).__name__}"), file=sys.stderr)
        return 1
    return 0


def _printable(text: str) -> str:
    """With escapes for whatever could steer a terminal, or that its encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    return engine.printable(text).encode(encoding, "backslashreplace").decode(encoding)


def _size(nbytes: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if nbytes < 999.5:
            return f"{nbytes:.3g} {unit}"
        nbytes /= 1000
    return f"{nbytes:.3g} TB"


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    def width(cell: str) -> int:
        return len(cell) + sum(unicodedata.east_asian_width(c) in "WF" for c in cell)

    rows = [[_printable(cell) for cell in row] for row in rows]
    widths = [min(max(map(width, column)), _MAX_COLUMN) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (cell + " " * (n - width(cell)) for cell, n in zip(row, widths, strict=True))
        print("  ".join(cells).rstrip())


def _inspect(options: argparse.Namespace) -> None:
    load, format = loading.Load(options.file), "safetensors"  # That of an index with no shards.
    arrays: list[dict[str, Any]] = []
    for _, found in load.headers():
        names: Sequence[str | None] = found.names or [None] * len(found.entries)
        arrays += map(_described, names, found.entries)
        format = found.format
    total, text = sum(x["nbytes"] for x in arrays), load.metadata or {}
    if options.json:
        report = {"format": format, "nbytes": total, "arrays": arrays, "metadata": text}
        print(json.dumps(report, indent=2))
        return
    rows = [["name", "shape", "dtype", "stype", "size"]]
    for at, x in enumerate(arrays):
        fields = ("-" if x[key] is None else str(x[key]) for key in ("shape", "dtype", "stype"))
        rows.append([f"[{at}]" if x["name"] is None else x["name"], *fields, _size(x["nbytes"])])
    _print_table(rows)
    for key, value in text.items():
        print(_printable(f"metadata {shown(key)}: {shown(value)}"))
    print(f"{format}: {len(arrays)} array{'s' * (len(arrays) != 1)}, {_size(total)}")


def _described(name: str | None, entry: Entry | Unloadable | None) -> dict[str, Any]:
    if isinstance(entry, Unloadable):
        known = {"shape": entry.shape, "dtype": entry.dtype, "stype": None, "nbytes": entry.nbytes}
        return {"name": name, **known}
    return {
        "name": name,
        "shape": entry and entry.shape,
        "dtype": entry and entry.sections[0].dtype.name,
        "stype": entry and entry.stype,
        "nbytes": sum(section.nbytes for section in entry.sections) if entry else 0,
    }


def _convert(options: argparse.Namespace) -> None:
    format = saving.chosen_format(options.target, options.format)  # Before a long load.
    load = loading.Load(options.source, names=options.names)
    arrays = _run("load", load, "reading", lambda: load.file_bytes)
    arrays = _fitted(arrays, format, Path(options.source).stem)
    keeps_metadata = format == "safetensors"
    save = saving.Save(options.target, arrays, format, load.metadata if keeps_metadata else None)
    _run("save", save, "writing", lambda: save.nbytes)
    if load.metadata and not keeps_metadata:
        keys = shown(sorted(load.metadata))
        note = f"aarray: the metadata {keys} is left out: safetensors can hold it, but not {format}"
        print(_printable(note), file=sys.stderr)
    if load.has_float8:
        print("aarray: float8 values are written as bfloat16", file=sys.stderr)


def _fitted(arrays: Any, format: str, stem: str) -> Any:
    """The arrays in the container that the format needs, which nobody can choose from here."""
    if isinstance(arrays, aa.Array):
        return {stem: arrays} if format == "safetensors" else arrays
    named = arrays if isinstance(arrays, dict) else {f"arr_{at}": x for at, x in enumerate(arrays)}
    for name, x in named.items():
        if x is None:
            raise ValueError(f"convert: {name!r} is an empty record, which no format can hold")
    if format == "npy" and len(named) == 1:
        return next(iter(named.values()))
    return named if format == "safetensors" else arrays


def _run(name: str, job: loading.Load | saving.Save, verb: str, total: Callable[[], int]) -> Any:
    """Shows progress: it redraws a terminal's line, and gives a log one for each quarter."""
    done, drawn, is_interrupted, is_terminal = 0, 0, False, sys.stderr.isatty()

    def count(nbytes: int) -> None:
        nonlocal done
        done += nbytes
        if is_interrupted:  # Or exit would finish the save.
            raise InterruptedError

    def draw(percent: int) -> None:
        nonlocal drawn
        step = percent if is_terminal else percent // 25
        if total() >= PROGRESS_BYTES and step > drawn:
            drawn, line = step, f"{verb} {_size(total())}: {percent}%"
            print(line, end="\r" if is_terminal else "\n", file=sys.stderr, flush=True)

    job.progress = count
    task = engine.transfer(name, job)
    try:
        while not task.done():
            with contextlib.suppress(TimeoutError):
                task.result(timeout=0.1)
            draw(100 * min(done, total()) // max(total(), 1))
        result = task.result()
        draw(100)
        return result
    except KeyboardInterrupt:
        is_interrupted = True
        with contextlib.suppress(Exception):
            task.result(timeout=5)
        raise
    finally:
        if drawn and is_terminal:
            print(file=sys.stderr)


def _info(options: argparse.Namespace) -> None:
    settings = aa.configure()
    rows = [["aarray", aa.__version__], ["python", platform.python_version()]]
    rows += [[name, _version(name)] for name in _PACKAGES]
    rows += [
        ["platform", platform.platform()],
        ["memory", _size(engine.usable_memory())],
        ["devices", ", ".join(devices.known_devices())],
        ["workers", f"{settings['workers']} threads, {settings['mode']} mode"],
    ]
    for pool in threadpoolctl.threadpool_info():
        library = f"{pool['internal_api']} {pool['version']}"
        rows.append([pool["user_api"], f"{pool['num_threads']} threads, {library}"])
    _print_table(rows)


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"
