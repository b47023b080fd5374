from docs.write_api import PAGE, page


def test_the_reference_matches_the_docstrings():
    assert PAGE.read_text("utf-8") == page(), "Run python docs/write_api.py"
