"""From what a user names, a folder or a model on the Hugging Face hub, to its encoder."""

import os
import re
from functools import lru_cache
from pathlib import Path

from steelyard.embeddings.encoder import SentenceEncoder, needing_extra
from steelyard.embeddings.folder import (
    SETTINGS_FILES,
    TOKENIZER_FILE,
    WEIGHTS_FILE,
    check_settings,
    read_folder,
)
from steelyard.runtime import progress
from steelyard.runtime.errors import InputError

_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_DEFAULT_OWNER = "sentence-transformers"


def open_encoder(
    source: str | os.PathLike[str], max_tokens: int | None, prefix: str | None
) -> SentenceEncoder:
    """Only a name that is no folder is looked for on the hub."""
    with needing_extra():
        # All of them, so that none is found missing after a long download.
        import huggingface_hub  # noqa: F401
        import onnx  # noqa: F401
        import onnxruntime  # noqa: F401
        import safetensors  # noqa: F401
        import tokenizers  # noqa: F401

    name, folder = os.fspath(source), Path(source).expanduser()
    if not (name and folder.is_dir()):
        if not isinstance(source, str) or folder.exists() or not _HUB_NAME.fullmatch(name):
            raise InputError(
                f"{name!r} is not a folder or a model's name. For embeddings, pass 'auto', a hub "
                f"name such as '{_DEFAULT_OWNER}/all-MiniLM-L6-v2', or a model's folder."
            )
        folder = _fetched(name if "/" in name else f"{_DEFAULT_OWNER}/{name}")
    paths = (folder / file for file in (*SETTINGS_FILES, TOKENIZER_FILE, WEIGHTS_FILE))
    stats = [path.stat() for path in paths if path.is_file()]
    versions = tuple((stat.st_ino, stat.st_size, stat.st_ctime_ns) for stat in stats)
    return _remembered(folder.resolve(), name, max_tokens, prefix, versions)


@lru_cache(maxsize=2)
def _remembered(
    folder: Path, name: str, max_tokens: int | None, prefix: str | None, versions: object
) -> SentenceEncoder:
    """A search fits many times, and reading takes seconds. Changed files are read again."""
    return read_folder(folder, name, max_tokens, prefix)


def _fetched(name: str) -> Path:
    """The model's folder in the hub's cache, which also serves when there is no network."""
    with progress.task(f"Fetching {name}"):
        check_settings(_snapshot(name, *SETTINGS_FILES), name)
        return _snapshot(name, *SETTINGS_FILES, TOKENIZER_FILE, WEIGHTS_FILE)


def _snapshot(name: str, *files: str) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    try:
        with disable_progress_bars():
            return Path(snapshot_download(name, allow_patterns=list(files)))
    # The client raises its own errors, the system's and those of its HTTP library.
    except Exception as error:
        raise InputError(
            f"Cannot fetch the embedding model {name} ({type(error).__name__}). Check its name, "
            "and that this machine can reach the Hugging Face hub; a private model needs "
            f"HF_TOKEN. With no network, run `hf download {name} --local-dir FOLDER` on another "
            "machine, copy the folder, and pass that."
        ) from error
