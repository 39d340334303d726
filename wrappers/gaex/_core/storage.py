"""The file format of checkpoints and saved bonuses: a zip of one JSON tree and its .npy arrays.

Nothing is pickled, and the zip's checksums reveal damage. An iterator in the tree is written, and read
back, one item at a time, so a replay never has to exist twice.
"""

import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gaex._core.checks import InputError
from gaex._core.state import is_tensor

FORMAT_VERSION = 4
_TREE = "gaex.json"
_CONTAINERS: dict[str, type] = {"list": list, "tuple": tuple, "set": set}


@contextmanager
def replacing(path: str | Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole and on the disk."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(target.name + ".partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def save(path: str | Path, kind: str, state: Any) -> None:
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        tree = {"format": FORMAT_VERSION, "kind": kind, "state": _pack(state, archive)}
        archive.writestr(_TREE, json.dumps(tree))


def load(path: str | Path, kind: str) -> Any:
    """Tensors come back on the CPU."""
    with _reading(path) as archive:
        tree = json.loads(archive.read(_TREE))
        if tree["kind"] != kind:
            raise InputError(f"it holds a {tree['kind']}, not a {kind}")
        if tree["format"] > FORMAT_VERSION:
            raise InputError(f"its format, version {tree['format']}, needs a newer gaex")
        return _unpack(tree["state"], archive, path)


def load_into(part: Any, path: str | Path, kind: str) -> None:
    state = load(path, kind)
    try:
        part.load_state_dict(state)
    except ValueError as error:
        raise InputError(f"Cannot load {path}. {error}") from error


@contextmanager
def _reading(path: str | Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, KeyError, EOFError) as error:
        raise InputError(f"Cannot load {path}: it is damaged, or gaex did not write it ({error})") from error
    except ValueError as error:
        raise InputError(f"Cannot load {path}: {error}") from error


def _pack(value: Any, archive: zipfile.ZipFile) -> Any:
    """Every container becomes a [tag, contents] pair, so that JSON loses no type."""
    if is_tensor(value):
        return ["tensor", _pack(value.numpy(force=True), archive)]
    if isinstance(value, np.ndarray):
        name = f"{len(archive.filelist)}.npy"
        with archive.open(name, "w", force_zip64=True) as member:
            np.lib.format.write_array(member, value, allow_pickle=False)
        return ["array", name]
    if isinstance(value, Mapping):
        return ["dict", [[_pack(key, archive), _pack(item, archive)] for key, item in value.items()]]
    if isinstance(value, list | tuple | set | Iterator):
        tag = next((tag for tag, container in _CONTAINERS.items() if isinstance(value, container)), "stream")
        return [tag, [_pack(item, archive) for item in value]]
    if isinstance(value, bytes):
        return ["bytes", value.hex()]
    if not isinstance(value, np.generic | int | float | str | None):
        raise InputError(f"Cannot save a {type(value).__name__}. Give it a state_dict and a load_state_dict.")
    return value.item() if isinstance(value, np.generic) else value


def _unpack(node: Any, archive: zipfile.ZipFile, path: str | Path) -> Any:
    if not isinstance(node, list):
        return node
    tag, contents = node
    if tag == "tensor":
        import torch

        return torch.from_numpy(_unpack(contents, archive, path))
    if tag == "array":
        with archive.open(contents) as member:
            return np.lib.format.read_array(member, allow_pickle=False)
    if tag == "dict":
        return {_unpack(key, archive, path): _unpack(item, archive, path) for key, item in contents}
    if tag == "stream":
        return _stream(contents, path)
    if tag == "bytes":
        return bytes.fromhex(contents)
    return _CONTAINERS[tag](_unpack(item, archive, path) for item in contents)


def _stream(nodes: list[Any], path: str | Path) -> Iterator[Any]:
    with _reading(path) as archive:
        for node in nodes:
            yield _unpack(node, archive, path)
