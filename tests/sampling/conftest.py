import warnings

import pytest

from steelyard import Note


@pytest.fixture(autouse=True)
def only_notes():
    """A sampler speaks through notes. Any other warning, such as NumPy's, is a fault."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        warnings.simplefilter("ignore", Note)
        yield
