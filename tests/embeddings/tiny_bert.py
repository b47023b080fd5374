"""A tiny made-up BERT in the layout of sentence-transformers, and a plain NumPy run of it."""

import json

import numpy as np
from safetensors.numpy import load_file, save_file
from scipy.special import erf, softmax

TEAMS = {
    "cards": ["card", "lost", "stolen"],
    "refunds": ["refund", "money", "back"],
    "delivery": ["parcel", "late", "missing"],
}
FILLERS = ["where", "my", "is", "the", "please"]
WORDS = [word for words in (*TEAMS.values(), FILLERS) for word in words]
VOCABULARY = ["[UNK]", "[CLS]", "[SEP]", *WORDS]
WIDTH, HEADS, LAYERS, MAX_TOKENS = 32, 4, 2, 12


def write_model(folder, seed=0, pooling="mean_tokens", root="", **config):
    rng, tensors = np.random.default_rng(seed), {}

    def linear(name, n_outputs, n_inputs):
        tensors[f"{name}.weight"] = rng.normal(0, n_inputs**-0.5, (n_outputs, n_inputs))
        tensors[f"{name}.bias"] = rng.normal(0, 0.2, n_outputs)

    def norm(name):
        tensors[f"{name}.LayerNorm.weight"] = rng.normal(1, 0.2, WIDTH)
        tensors[f"{name}.LayerNorm.bias"] = rng.normal(0, 0.2, WIDTH)

    for kind, size in {"word": len(VOCABULARY), "position": 16, "token_type": 2}.items():
        scale = 1 if kind == "word" else 0.4
        tensors[f"embeddings.{kind}_embeddings.weight"] = rng.normal(0, scale, (size, WIDTH))
    norm("embeddings")
    for at in (f"encoder.layer.{number}" for number in range(LAYERS)):
        for part in ("self.query", "self.key", "self.value", "output.dense"):
            linear(f"{at}.attention.{part}", WIDTH, WIDTH)
        linear(f"{at}.intermediate.dense", 2 * WIDTH, WIDTH)
        linear(f"{at}.output.dense", WIDTH, 2 * WIDTH)
        norm(f"{at}.attention.output")
        norm(f"{at}.output")

    sizes = {"num_hidden_layers": LAYERS, "num_attention_heads": HEADS}
    files = {
        "config.json": {"model_type": "bert"} | sizes | config,
        "sentence_bert_config.json": {"max_seq_length": MAX_TOKENS},
        "1_Pooling/config.json": {f"pooling_mode_{pooling}": True},
        "tokenizer.json": {
            "version": "1.0",
            "added_tokens": [],
            "normalizer": {"type": "Lowercase"},
            "pre_tokenizer": {"type": "BertPreTokenizer"},
            "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
            "model": {
                "type": "WordPiece",
                "unk_token": "[UNK]",
                "continuing_subword_prefix": "##",
                "max_input_chars_per_word": 100,
                "vocab": {token: place for place, token in enumerate(VOCABULARY)},
            },
        },
    }
    (folder / "1_Pooling").mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    named = {root + name: tensor.astype(np.float32) for name, tensor in tensors.items()}
    save_file(named, folder / "model.safetensors")
    return folder


def reference(folder, text, pooling="mean_tokens", root="", first_position=0):
    tensors = load_file(folder / "model.safetensors")
    weights = {name.removeprefix(root): tensor.astype(float) for name, tensor in tensors.items()}

    def linear(name, x):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(name, x):
        x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
        return x * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    words = text.lower().split()[: MAX_TOKENS - 2]
    ids = [1, *(VOCABULARY.index(word) if word in WORDS else 0 for word in words), 2]
    x = weights["embeddings.word_embeddings.weight"][ids]
    x += weights["embeddings.position_embeddings.weight"][first_position:][: len(ids)]
    x = norm("embeddings", x + weights["embeddings.token_type_embeddings.weight"][0])
    for at in (f"encoder.layer.{number}" for number in range(LAYERS)):
        queries, keys, values = (
            np.split(linear(f"{at}.attention.self.{part}", x), HEADS, axis=1)
            for part in ("query", "key", "value")
        )
        heads = [
            softmax(query @ key.T / np.sqrt(WIDTH / HEADS), axis=1) @ value
            for query, key, value in zip(queries, keys, values, strict=True)
        ]
        mixed = linear(f"{at}.attention.output.dense", np.hstack(heads))
        x = norm(f"{at}.attention.output", x + mixed)
        wide = linear(f"{at}.intermediate.dense", x)
        wide *= (1 + erf(wide / np.sqrt(2))) / 2
        x = norm(f"{at}.output", x + linear(f"{at}.output.dense", wide))
    pooled = x[0] if pooling == "cls_token" else x.mean(axis=0)
    return pooled / np.linalg.norm(pooled)


def tickets(seed=0, sizes=(60, 25, 12)):
    """Texts, and the teams that they go to."""
    rng = np.random.default_rng(seed)
    labels = np.repeat(list(TEAMS), sizes)
    texts = [
        " ".join(rng.permutation([*rng.choice(TEAMS[team], 3), *rng.choice(FILLERS, 3)]))
        for team in labels
    ]
    return texts, labels
