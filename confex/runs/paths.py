"""Checks on the files that a command will write, made before it does any work."""

import os
from collections.abc import Sequence
from pathlib import Path

from confex.errors import ConfexError


def check_free(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise ConfexError(f"{path} is a folder. Name a file in it.")
    if path.is_file() and not overwrite:
        raise ConfexError(f"{path} already exists. Choose another name, or add --overwrite to replace it.")
    folder = path.resolve().parent
    if not path.exists() and not (folder.is_dir() and os.access(folder, os.W_OK)):
        why = "cannot be written to" if folder.is_dir() else "does not exist"
        raise ConfexError(f"Cannot write {path}: the folder {path.parent} {why}.")


def check_apart(outputs: Sequence[Path | None], inputs: Sequence[Path | None]) -> None:
    """No output may be an input or another output, under any name. None is a file that was not asked for."""
    written = [*filter(None, outputs)]
    for i, path in enumerate(written):
        for other in filter(None, (*inputs, *written[:i])):
            if path.samefile(other) if path.is_file() and other.is_file() else path.resolve() == other.resolve():
                role = "an input" if other in inputs else "another output"
                raise ConfexError(f"{path} is also {role} of this command. Choose another name.")
