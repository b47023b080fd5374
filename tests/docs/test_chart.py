import pytest

from benchmarks.chart import comparisons, draw

PAGE = """## Speed

| Work | steelyard | Peer | Peer's time | Ratio |
|---|---|---|---|---|
| Fit `ForestClassifier` | 1 s | oneDAL | 3.4 s | 3.4x |
| Read CSV | 2 s | Polars | 1 s | **0.5x** |

| Another | table |
"""


def test_bars_run_from_one_to_each_ratio():
    rows = comparisons(PAGE)
    assert rows == [("Fit ForestClassifier", "oneDAL", 3.4), ("Read CSV", "Polars", 0.5)]
    bars = draw(rows).axes[0].patches
    assert [bar.get_x() for bar in bars] == [1, 1]
    assert [1 + bar.get_width() for bar in bars] == pytest.approx([0.5, 3.4])


@pytest.mark.parametrize("page", [PAGE.replace("3.4x", "fast"), PAGE.replace("Speed", "Size")])
def test_a_row_is_never_dropped_in_silence(page):
    with pytest.raises(ValueError, match=r"ratio|no table"):
        comparisons(page)
