"""Whatever a file holds, the parsers give data or an InputError."""

from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from steelyard import InputError, parse
from steelyard.workflows.dataset import load_dataset

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.Note")

SEEDS = {
    "csv": 'Title\nx,day,"t",label\n1.5,31/01/2024,"a, b",y\n"2,000",1/2/2024,c,n\n3,,007,y\n',
    "spaces": "a 0.5  1 y\nb 0.7  2 n\nc 0.1  3 y\n",
    "tabs": 'x\tt\tlabel\n1,5\t"a\tn\n2\tb\ty\n',
    "arff": "@relation r\n@attribute 'a b' real\n@attribute c {y,n}\n@data\n1,y\n?,'n'\n{0 2}\n",
    "libsvm": "+1 1:0.5 3:2 # c\n-1 qid:2 2:1e3\n1\n",
    "json": '{"a":1,"b":[1],"label":"y"}\n{"a":"2","c":{"d":NaN},"label":"n"}\n',
}
PIECES = [
    *"\n\r\t ,;:'\"{}[]\\%@#?.-+e0\0*^$语²",
    "",
    "99999999999",
    "1e999",
    "NA",
    "@data\n",
    "\ufeff",
]
EDITS = st.lists(
    st.tuples(st.integers(0, 100), st.integers(0, 8), st.sampled_from(PIECES)),
    min_size=1,
    max_size=4,
)


@pytest.mark.parametrize("name", SEEDS)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(edits=EDITS)
def test_an_edited_file_is_read_or_refused(saved, name, edits):
    text = SEEDS[name]
    for start, length, piece in edits:
        start %= len(text) + 1
        text = text[:start] + piece + text[start + length :]
    with suppress(InputError):
        dataset = load_dataset(saved(text), "last" if name in ("spaces", "tabs") else None)
        assert len(parse(dataset.X, dataset.roles)) == len(dataset.y) == len(dataset.table)
