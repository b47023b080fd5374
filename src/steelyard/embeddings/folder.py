"""A folder in the layout of sentence-transformers, read as data. None of its code is run."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from steelyard.archive.state import Reader
from steelyard.embeddings.encoder import POOLINGS, SentenceEncoder, needing_extra
from steelyard.embeddings.weights import BertWeights, Float32, Layer, Linear, Norm, Quantized
from steelyard.runtime.errors import InputError

SETTINGS_FILES = (
    "config.json",
    "config_sentence_transformers.json",
    "modules.json",
    "sentence_bert_config.json",
    "tokenizer_config.json",
    "1_Pooling/config.json",
)
TOKENIZER_FILE = "tokenizer.json"
WEIGHTS_FILE = "model.safetensors"

_ARCHITECTURES = ("bert", "roberta", "xlm-roberta")
_MODULES = {"Transformer", "Pooling", "Normalize"}
_POOLING_FLAGS = {"pooling_mode_mean_tokens": "mean", "pooling_mode_cls_token": "cls"}
_MOST_TOKENS = 512
_TOKENS = "embeddings.word_embeddings.weight"


def check_settings(folder: Path, name: str) -> None:
    """Refuse a model that cannot be run, which is known before its weights are fetched."""
    config = _settings(folder, "config.json", {})
    if not config:
        raise _unsupported(name, "has no config.json")
    if (kind := config.get("model_type")) not in _ARCHITECTURES:
        raise _unsupported(name, f"has the architecture {kind!r}")
    usual = {"hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": False}
    for key, value in usual.items():
        if config.get(key, value) != value:
            raise _unsupported(name, f"has {key} {config[key]!r}")
    if config.get("auto_map"):
        raise _unsupported(name, "needs code of its own")
    for module in _settings(folder, "modules.json", []):
        kind = str(module.get("type") if isinstance(module, dict) else module).rpartition(".")[2]
        if kind not in _MODULES:
            raise _unsupported(name, f"has a {kind} module")
    if (pooling := _pooling(folder)) not in POOLINGS:
        raise _unsupported(name, f"pools by {pooling!r}")


def read_folder(
    folder: Path, name: str, max_tokens: int | None, prefix: str | None
) -> SentenceEncoder:
    with needing_extra():
        from safetensors import SafetensorError, safe_open

    check_settings(folder, name)
    for needed in (TOKENIZER_FILE, WEIGHTS_FILE):
        if not (folder / needed).is_file():
            raise _unsupported(name, f"has no {needed}")
    sentence = _settings(folder, "sentence_bert_config.json", {})
    try:
        limit = max_tokens or sentence.get("max_seq_length") or _tokenizer_limit(folder)
        with safe_open(folder / WEIGHTS_FILE, "np") as file:
            weights = _weights(file, _settings(folder, "config.json", {}), limit)
        encoder = SentenceEncoder(
            name,
            (folder / TOKENIZER_FILE).read_text("utf-8"),
            weights,
            _pooling(folder),
            _default_prompt(folder) if prefix is None else prefix,
            bool(sentence.get("do_lower_case")),
        )
        # The checks that a saved model must pass.
        encoder = SentenceEncoder.from_state(Reader(encoder.to_state()))
    except (SafetensorError, OSError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"The files of {name} are damaged or do not match ({error!s:.120}). "
            "Fetch them again, with weights in float32 or float16."
        ) from error
    if max_tokens and max_tokens > encoder.max_tokens:
        raise InputError(f"{name} reads at most {encoder.max_tokens} tokens. Lower max_tokens.")
    return encoder


def _weights(file: Any, config: dict[str, Any], max_tokens: int) -> BertWeights:
    # A model saved with a task's head puts "bert." or the like before each name.
    names = file.keys()
    root = next((key.removesuffix(_TOKENS) for key in names if key.endswith(_TOKENS)), "")

    def tensor(name: str) -> Float32:
        return np.asarray(file.get_tensor(root + name), np.float32)

    def linear(*parts: str) -> Linear:
        matrix = np.concatenate([tensor(f"{part}.weight") for part in parts])
        bias = np.concatenate([tensor(f"{part}.bias") for part in parts])
        return Linear(Quantized.of(matrix, len(matrix)), bias)

    def norm(part: str) -> Norm:
        is_old = f"{root}{part}.LayerNorm.gamma" in names
        keys = ("gamma", "beta") if is_old else ("weight", "bias")
        return Norm(*(tensor(f"{part}.LayerNorm.{key}") for key in keys))

    def layer(at: str) -> Layer:
        return Layer(
            linear(*(f"{at}.attention.self.{part}" for part in ("query", "key", "value"))),
            linear(f"{at}.attention.output.dense"),
            norm(f"{at}.attention.output"),
            linear(f"{at}.intermediate.dense"),
            linear(f"{at}.output.dense"),
            norm(f"{at}.output"),
        )

    # RoBERTa counts positions from just past its padding token.
    first = 0 if config["model_type"] == "bert" else config.get("pad_token_id", 1) + 1
    positions = tensor("embeddings.position_embeddings.weight")[first : first + max_tokens]
    tokens = file.get_slice(root + _TOKENS)
    return BertWeights(
        Quantized.of(tokens, tokens.get_shape()[0]),
        positions + tensor("embeddings.token_type_embeddings.weight")[0],
        norm("embeddings"),
        [layer(f"encoder.layer.{number}") for number in range(config["num_hidden_layers"])],
        config["num_attention_heads"],
        config.get("layer_norm_eps", 1e-12),
    )


def _tokenizer_limit(folder: Path) -> int:
    stated = _settings(folder, "tokenizer_config.json", {}).get("model_max_length")
    return int(min(stated or _MOST_TOKENS, _MOST_TOKENS))


def _pooling(folder: Path) -> str:
    config = _settings(folder, "1_Pooling/config.json", {})
    flags = [key for key, value in config.items() if key.startswith("pooling_mode_") and value]
    modes = config.get("pooling_mode") or [_POOLING_FLAGS.get(flag, flag) for flag in flags]
    return (modes if isinstance(modes, str) else "+".join(modes)) or "mean"


def _default_prompt(folder: Path) -> str:
    config = _settings(folder, "config_sentence_transformers.json", {})
    stated = (config.get("prompts") or {}).get(config.get("default_prompt_name"))
    return str(stated or "")


def _settings(folder: Path, file: str, absent: Any) -> Any:
    path = folder / file
    if not path.is_file():
        return absent
    try:
        settings = json.loads(path.read_text("utf-8"))
    except (OSError, ValueError):
        settings = None
    if type(settings) is not type(absent):
        raise InputError(f"{path} is damaged. Fetch the model again.")
    return settings


def _unsupported(name: str, reason: str) -> InputError:
    return InputError(
        f"The embedding model {name} {reason}. Steelyard runs BERT and RoBERTa encoders with mean "
        f"or CLS pooling, from {WEIGHTS_FILE} and {TOKENIZER_FILE}. Use 'auto', or compute the "
        "vectors yourself and pass them as a column."
    )
