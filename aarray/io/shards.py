"""Sharded checkpoints: a JSON index that says which safetensors file holds each array."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Iterable
from typing import Any

from aarray.core.errors import FormatError
from aarray.io.source import Source, shown

WHOLE = "model.safetensors"
_INDEX_SUFFIX = ".safetensors.index.json"
_SHARD = re.compile(r"-\d+-of-\d+\.")
#: White space, and the byte order marks and zeros of Unicode's encodings.
_BEFORE_TEXT = b" \t\r\n\0\xef\xbb\xbf\xfe\xff"
_MAX_INDEX = 100_000_000


def file_in(folder: str) -> str:
    """The index, or the one file, that a model's folder stands for."""
    names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    for usual in (WHOLE, WHOLE + ".index.json"):  # In the order in which transformers looks.
        if usual in names:
            return os.path.join(folder, usual)
    found = [name for name in names if name.endswith(_INDEX_SUFFIX)]
    found = found or [name for name in names if name.endswith(".safetensors")]
    if not found:
        problem = f"load: the folder has no .safetensors file and no {_INDEX_SUFFIX}"
        raise FileNotFoundError(errno.ENOENT, problem, folder)
    if found[0].endswith(".safetensors") and all(map(_SHARD.search, found)):
        problem = f"load: the folder has the shard {shown(found[0])}, but no {_INDEX_SUFFIX}"
        raise FileNotFoundError(errno.ENOENT, problem, folder)
    if len(found) > 1:
        raise FormatError(
            f"load: {folder!r} has both {shown(found[0])} and {shown(found[1])}. Give the path "
            "of the one that you want."
        )
    return os.path.join(folder, found[0])


def is_index(head: bytes) -> bool:
    """Whether it starts as a JSON object does. So may a safetensors file: ask that first."""
    return head.lstrip(_BEFORE_TEXT).startswith(b"{")


def read_index(source: Source) -> dict[str, str]:
    """The shard of each array, as a path inside the index's folder."""
    size = source.end - source.start
    if size > _MAX_INDEX:
        raise source.error(f"has {size} bytes, and a checkpoint's index may have {_MAX_INDEX}")
    index = _parsed(source, source.read(size, "the index"))
    if not isinstance(index, dict) or not isinstance(index.get("weight_map"), dict):
        raise source.error('is JSON, but not a checkpoint\'s index: it has no "weight_map" object')
    if source.path is None:
        raise source.error("is a checkpoint's index. Give its path, so that its shards are found.")
    shards: dict[str, str] = index["weight_map"]
    checked = set()
    for name, shard in shards.items():
        if not isinstance(shard, str) or not (shard in checked or _stays_inside(shard)):
            raise source.error(
                f"puts {shown(name)} in {shown(shard)}, but a shard must be a file inside the "
                "index's folder, named without '..', '\\', ':' or a leading '/'"
            )
        checked.add(shard)
    return shards


def _parsed(source: Source, text: bytes) -> Any:
    import json

    def without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for key, value in pairs:
            if fields.setdefault(key, value) is not value and fields[key] != value:
                raise ValueError(
                    f"{shown(key)} is given twice, as {shown(fields[key])} and as {shown(value)}"
                )
        return fields

    try:
        return json.loads(text, object_pairs_hook=without_conflicts)
    except (RecursionError, ValueError) as error:
        raise source.error(f"is damaged, if it is a checkpoint's index: {error}") from None


def _stays_inside(shard: str) -> bool:
    """By its spelling alone, since Hugging Face's cache is made of links that lead outside."""
    # Windows has drives and backslashes, and drops the dots and spaces that end a name.
    return (
        shard.isprintable()
        and not any(character in shard for character in "\\:")
        and all(part == "." or part.rstrip(". ") for part in shard.split("/"))
    )


def grouped(source: Source, index: dict[str, str], names: Iterable[str]) -> dict[str, list[str]]:
    """The paths of the shards that hold `names`, and the names in each. They all exist."""
    assert source.path is not None
    folder = os.path.dirname(source.path)  # Unresolved: the index may be a link too.
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(index[name], []).append(name)
    paths = {os.path.join(folder, shard): group for shard, group in sorted(groups.items())}
    for path in paths:
        if not os.path.isfile(path):
            problem = f"{source.label} names a shard that is missing"
            raise FileNotFoundError(errno.ENOENT, problem, path)
    return paths


def agreed(metadata: Iterable[dict[str, str] | None]) -> dict[str, str] | None:
    """The files' metadata as one, without the keys on which they differ."""
    given = [each for each in metadata if each is not None]
    merged = {key: value for each in given for key, value in each.items()}
    disputed = {key for each in given for key, value in each.items() if merged[key] != value}
    return {key: merged[key] for key in merged if key not in disputed} if given else None
