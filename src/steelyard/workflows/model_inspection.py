"""`inspect MODEL`: telling a model file from data, and describing it."""

import zipfile
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from steelyard.archive.model_file import load
from steelyard.runtime.errors import InputError

if TYPE_CHECKING:
    from steelyard.monitoring.description import ModelDescription


def is_model_file(path: Path) -> bool:
    """By its contents, or by its name, so that a damaged model is refused as one."""
    if not path.is_file():
        return False
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return {"model.json", "sha256"} <= set(archive.namelist())
    return path.suffix == ".steelyard"


def inspect_model(path: Path) -> "ModelDescription":
    model = load(path)
    if not hasattr(model, "describe"):
        raise InputError(f"{path} holds a {type(model).__name__}, not a classifier.")
    description: ModelDescription = model.describe()
    return description
