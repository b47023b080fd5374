import datetime
import io
import json
import pickle
import zipfile

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import steelyard as sy
from steelyard.archive.codec import decode, encode
from steelyard.archive.model_file import FORMAT, pack, unpack
from tests.archive.specimens import INPUTS, KINDS, LABELS, answers, fitted


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "model.steelyard"
    fitted("forest-table").save(path)
    return path


def members_of(path):
    members = unpack(io.BytesIO(path.read_bytes()))
    del members["sha256"]
    return members


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_comes_back_whole(kind, tmp_path):
    model = fitted(kind)
    model.save(tmp_path / "first")
    loaded = sy.load(tmp_path / "first")
    assert repr(loaded) == repr(model)
    assert answers(kind, loaded) == answers(kind, model)
    loaded.save(tmp_path / "second")
    assert (tmp_path / "second").read_bytes() == (tmp_path / "first").read_bytes()


def test_values_come_back_through_strict_json():
    value = {1: (2.5, float("inf")), "$array": [None, True], "gap": datetime.timedelta(days=2)}
    assert decode(json.loads(json.dumps(encode(value, []), allow_nan=False)), {}) == value


def test_the_file_is_json_and_plain_arrays(path):
    with zipfile.ZipFile(path) as archive:
        assert json.loads(archive.read("model.json"))["format"] == FORMAT
        for name in set(archive.namelist()) - {"model.json", "sha256"}:
            assert np.load(archive.open(name), allow_pickle=False).dtype.kind in "biuf"


def test_what_cannot_be_saved_leaves_the_old_file(path):
    before = path.read_bytes()
    foreign = sy.TunedClassifier(LogisticRegression()).fit(INPUTS["numbers"], LABELS)
    with pytest.raises(sy.InputError, match="LogisticRegression"):
        foreign.save(path)
    with pytest.raises(sy.InputError, match="not fitted"):
        sy.ForestClassifier().save(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-30], lambda data: data[40:], lambda data: b"", pickle.dumps],
    ids=["truncated", "beheaded", "empty", "pickle"],
)
def test_a_damaged_file_is_refused(path, damage):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(sy.InputError, match="damaged or is not a steelyard model"):
        sy.load(path)


def test_an_edited_file_is_refused_though_it_is_a_sound_zip(path):
    members = unpack(io.BytesIO(path.read_bytes()))
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(b"rarest", b"Rarest"))
    with pytest.raises(sy.InputError, match="checksum"):
        sy.load(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (f'"format":{FORMAT}', f'"format":{FORMAT + 1}', "Upgrade steelyard"),
        ('"ForestClassifier"', '"load"', "not a kind of model"),
        ('"ForestClassifier"', '"os.system"', "not a kind of model"),
    ],
)
def test_a_newer_format_or_an_unknown_kind_is_refused(path, old, new, message):
    members = members_of(path)
    members["model.json"] = members["model.json"].replace(old.encode(), new.encode())
    path.write_bytes(pack(members))
    with pytest.raises(sy.InputError, match=message):
        sy.load(path)


def test_a_small_file_cannot_claim_much_memory(path):
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(header, claim)
    path.write_bytes(pack(members_of(path) | {"arrays/0.npy": header.getvalue()}))
    with pytest.raises(sy.InputError, match="not the size that it claims"):
        sy.load(path)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("zeros", bytes(30_000_000))
    with pytest.raises(sy.InputError, match="unpacks to more"):
        sy.load(path)


def test_a_model_that_compresses_very_well_still_opens():
    members = {"zeros": bytes(30_000_000)}
    assert unpack(io.BytesIO(pack(members)))["zeros"] == members["zeros"]
