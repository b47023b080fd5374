"""Files edited with their checksum redone: each is refused, or gives a model that works."""

import io
import json
import os

import numpy as np
import pytest

import steelyard as sy
from steelyard.archive.model_file import pack, unpack
from tests.archive.specimens import KINDS, answers, fitted

pytestmark = pytest.mark.kernels

EDITS = int(os.environ.get("STEELYARD_FUZZ_EDITS", "60"))
STRANGE = [None, True, -1, 0, 1, 7, 2**31, 10**30, -0.5, 1e300, "", "x", [], [[]], {}]
STRANGE += [{"$float": "nan"}, {"$array": 0}]


def slots(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else []
    for key in list(keys)[:40]:
        yield node, key
        yield from slots(node[key])


def edited_document(content, rng):
    document = json.loads(content)
    found = list(slots(document))
    node, key = found[rng.integers(len(found))]
    if rng.random() < 0.15:
        del node[key]
    else:
        node[key] = STRANGE[rng.integers(len(STRANGE))]
    return json.dumps(document).encode()


def edited_array(content, rng):
    array = np.load(io.BytesIO(content))
    if array.size and array.ndim and rng.random() < 0.8:
        values = [0, 1, -1, -2, 5, 255, 2**31 - 1, -(2**31), array.max(), np.nan, np.inf]
        with np.errstate(all="ignore"):
            array.flat[rng.integers(array.size, size=2)] = rng.choice(values, 2).astype(array.dtype)
    else:
        flat = array.ravel()
        array = [flat[:-1], flat[:0], flat[::-1], flat.astype(np.int8), flat[None]][rng.integers(5)]
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", KINDS)
def test_an_edited_model_is_refused_or_works(kind, tmp_path):
    path, rng = tmp_path / "model", np.random.default_rng(0)
    fitted(kind).save(path)
    members = unpack(io.BytesIO(path.read_bytes()))
    arrays = [name for name in members if name.endswith(".npy")]
    del members["sha256"]
    refused = 0
    for _ in range(EDITS):
        name = "model.json" if rng.random() < 0.5 else rng.choice(arrays)
        edit = edited_document if name == "model.json" else edited_array
        path.write_bytes(pack(members | {name: edit(members[name], rng)}))
        try:
            assert np.isfinite(answers(kind, sy.load(path))["values"]).all()
        except sy.InputError:
            refused += 1
    assert refused > EDITS / 10
