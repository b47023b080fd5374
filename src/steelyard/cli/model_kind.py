"""What a model file holds, without loading it."""

import zipfile
from contextlib import suppress
from pathlib import Path


def is_multilabel_model(path: Path) -> bool:
    """By the opening of its document, so that other models are not loaded twice."""
    # Whatever is wrong with the file, the command that opens it will say.
    with suppress(Exception):
        if path.is_file():
            with zipfile.ZipFile(path) as archive, archive.open("model.json") as document:
                return b'"kind":"MultiLabelClassifier"' in document.read(100)
    return False
