import numpy as np
import pytest

from steelyard import evaluate
from steelyard.report.html import Extras, Stage, write_report

CHINESE = {"财经": 400, "体育": 150, "健康": 60, "信息技术": 25, "军事": 8}
LONG_TAIL = {f"topic-number-{rank}": max(1000 // rank**2, 2) for rank in range(1, 53)}


def slider_counts(page):
    cells = [page.inner_text(f"#slider-{name}") for name in ("tp", "fp", "fn", "tn")]
    return [int(cell.replace(",", "")) for cell in cells]


def test_the_slider_starts_at_the_predictions_and_counts_truly(visit, simulated, tmp_path):
    truth, scores, result = simulated({"ok": 3000, "fraud": 60})
    result.save_report(tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    (tn, fp), (fn, tp) = result.confusion
    assert slider_counts(page) == [tp, fp, fn, tn]
    seen = set()
    for key in ("ArrowLeft", "PageDown", "PageDown", "End", "Home", "PageUp"):
        page.press("#slider", key)
        flagged = scores[:, 1] >= float(page.inner_text("#slider-threshold"))
        fraud = truth == "fraud"
        cells = [fraud & flagged, ~fraud & flagged, fraud & ~flagged, ~fraud & ~flagged]
        assert slider_counts(page) == [cell.sum() for cell in cells]
        seen.add(flagged.sum())
    assert len(seen) == 6


@pytest.mark.parametrize("sizes", [CHINESE, LONG_TAIL], ids=["chinese", "52"])
def test_many_classes_fit_wide_and_narrow_windows(visit, simulated, tmp_path, sizes):
    simulated(sizes)[2].save_report(tmp_path / "report.html")
    for width in (1200, 360):
        page = visit(tmp_path / "report.html", width)
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.locator(".classes tbody th").all_inner_texts() == list(sizes)
        assert page.locator(".classes").bounding_box()["width"] < width
    assert page.locator(".bands tbody tr").count() == (3 if sizes is LONG_TAIL else 0)
    assert page.locator("svg.plot").count() == 3
    largest = next(iter(sizes))
    page.select_option("#slider-class", label=largest)
    tp, _, fn, _ = slider_counts(page)
    assert tp + fn == sizes[largest]


def test_users_text_stays_text(visit, simulated, tmp_path):
    markup = '</script>"><img src=x id=injected>'
    _, _, result = simulated({markup: 40, "$x^{$ {{7*7}}": 30, "\x1b[2J\u202e": 20})
    extras = Extras(
        title=markup,
        facts={markup: markup},
        notes=[markup],
        balance=[Stage(markup, {markup: 9, "b": 1})],
        features=[(markup, 0.5)],
        words={markup: [markup]},
        describe_rows=lambda rows: [f"{markup} \udcff"] * len(rows),
    )
    write_report(result, tmp_path / "report.html", extras)
    (tmp_path / "notebook.html").write_text(result._repr_html_(), "utf-8")
    for name in ("notebook.html", "report.html"):
        page = visit(tmp_path / name)
        assert page.locator("#injected").count() == 0
        shown = page.locator(".classes tbody th").all_inner_texts()
        assert shown == [markup, "$x^{$ {{7*7}}", r"\x1b[2J\u202e"]
    for part in ("h1", "#method", "#balance", "#features", "#mistakes"):
        assert markup in page.inner_text(part)


@pytest.mark.parametrize(
    ("arguments", "absent"),
    [
        ({"y_true": [0, 1, 1], "y_pred": [0, 1, 0]}, "curves"),
        ({"y_true": [0, 1, 1], "scores": [-3, 0, 8]}, "confusion"),
        ({"y_true": [0, 0, 0], "scores": [0.1, 0.6, 0.2]}, "threshold"),
        ({"y_true": ["a"], "y_pred": ["a"]}, "mistakes"),
        ({"y_true": [0, 1, 1], "scores": [0.5] * 3, "sample_weight": [0.1, 2.5, 0]}, "features"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_report_shows_only_what_it_has(visit, tmp_path, arguments, absent):
    evaluate(**arguments).save_report(tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    assert page.locator(f"#{absent}").count() == 0
    assert page.locator("section").first.get_attribute("id") == "verdict"
    assert "nan" not in page.inner_text("main").lower().split()


def test_a_report_is_small_and_repeatable_whatever_the_rows(tmp_path):
    rng = np.random.default_rng(0)
    truth = rng.random(500_000) < 0.1
    result = evaluate(truth, scores=rng.random(len(truth)) ** (2 - truth))
    for name in "ab":
        result.save_report(tmp_path / name)
    page = (tmp_path / "a").read_bytes()
    assert page == (tmp_path / "b").read_bytes()
    assert len(page) < 150_000
    assert b"http" not in page.replace(b"http-equiv", b"")
