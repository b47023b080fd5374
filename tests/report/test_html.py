import re
import shlex

import numpy as np
import pytest

from steelyard import Validation, compare, evaluate
from steelyard.report.findings import Step
from steelyard.report.html import Extras, write_report
from steelyard.report.sections import Question, Section, Table
from steelyard.report.specialists import Stage

CHINESE = {"财经": 400, "体育": 150, "健康": 60, "信息技术": 25, "军事": 8}
LONG_TAIL = {f"topic-number-{rank}": max(1000 // rank**2, 2) for rank in range(1, 53)}
CLIPPED_TABLES = """[...document.querySelectorAll(".scroll:has(.data)")]
    .filter((box) => box.scrollWidth > box.clientWidth + 1).length"""
PRINTED = """[
    getComputedStyle(document.querySelector("main")).color,
    document.querySelector("#goal").getBoundingClientRect().bottom < 1000,
    [...document.querySelectorAll("section")]
        .filter((it) => getComputedStyle(it).breakInside !== "auto").length,
    [...document.querySelectorAll(".scroll")]
        .filter((it) => it.scrollWidth > it.clientWidth
            || it.scrollHeight > it.clientHeight).length,
]"""
LEAST_CONTRAST = """() => {
    const pen = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
    const light = (colour) => {
        pen.fillStyle = colour;
        pen.fillRect(0, 0, 1, 1);
        const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((it) => it / 255)
            .map((it) => it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const behind = (it) => {
        const colour = getComputedStyle(it).backgroundColor;
        return colour === "rgba(0, 0, 0, 0)" ? behind(it.parentElement) : colour;
    };
    const texts = [...document.querySelectorAll("main *:not(script, style, option, svg *)")]
        .filter((it) => [...it.childNodes].some((node) => node.data?.trim()));
    const ratios = texts.map((it) => light(getComputedStyle(it).color) / light(behind(it)));
    return Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio)));
}"""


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
    result = simulated(sizes)[2]
    result.save_report(tmp_path / "report.html")
    weakest_first = sorted(result.classes, key=lambda it: (result.per_class[it]["f1"], -sizes[it]))
    for width in (1200, 360):
        page = visit(tmp_path / "report.html", width)
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.locator(".classes tbody th").all_inner_texts() == weakest_first
        assert page.evaluate(CLIPPED_TABLES) == 0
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
        model=markup,
        sections=[
            Section(
                Question.NEXT,
                markup,
                [Step("good", markup, markup), Table([markup] * 2, [[markup] * 2]), markup],
                markup,
                "own",
            )
        ],
        describe_rows=lambda rows: [f"{markup} \udcff"] * len(rows),
    )
    write_report(result, tmp_path / "report.html", extras)
    (tmp_path / "notebook.html").write_text(result._repr_html_(), "utf-8")
    for name in ("notebook.html", "report.html"):
        page = visit(tmp_path / name)
        assert page.locator("#injected").count() == 0
        shown = page.locator(".classes tbody th").all_inner_texts()
        assert set(shown) == {markup, "$x^{$ {{7*7}}", r"\x1b[2J\u202e"}
    for part in ("h1", "#method", "#balance", "#features", "#mistakes", "#weakest", "#own"):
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
    assert page.locator("section").first.get_attribute("id") == "trust"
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


def numbers(text):
    return [int(it.replace(",", "")) for it in re.findall(r"\d[\d,]*", text)]


@pytest.fixture(scope="module")
def long_tail(simulated, tmp_path_factory):
    truth, scores, result = simulated(LONG_TAIL)
    path = tmp_path_factory.mktemp("report") / "report.html"
    words = {label: ["the", f"word-of-{label}"] for label in LONG_TAIL}
    write_report(result, path, Extras(words=words, model="my model.steelyard"))
    return truth, scores, result, path


def test_the_weakest_classes_come_first_and_their_counts_add_up(visit, long_tail):
    truth, scores, result, path = long_tail
    page = visit(path)
    cards = page.locator("#weakest article:visible").all()
    lowest = sorted(row["f1"] for row in result.per_class.values())[: len(cards)]
    names = [card.locator("h4").inner_text() for card in cards]
    assert [result.per_class[name]["f1"] for name in names] == lowest
    for name, card in zip(names, cards, strict=True):
        tally = re.sub(r'"[^"]*"|\d+ other', "", card.locator(".tally").inner_text())
        size, *parts = numbers(tally)
        assert size == sum(parts) == LONG_TAIL[name]
        assert card.locator(".words span").all_inner_texts() == [f"word-of-{name}"]
        rows = [numbers(it.split("Row")[1])[0] - 1 for it in card.locator("li").all_inner_texts()]
        assert set(truth[rows]) == {name}
        assert name not in np.array(list(LONG_TAIL))[scores[rows].argmax(1)]
    matrix = [line.split(None, 1) for line in page.locator(".matrix tbody tr").all_inner_texts()]
    assert [name for name, _ in matrix[: len(names)]] == names
    for name, cells in matrix:
        *parts, total = numbers(cells)
        assert total == sum(parts) == LONG_TAIL[name]


def test_a_score_of_one_gets_a_threshold_that_a_model_takes(visit, tmp_path):
    result = evaluate([0, 0, 1, 1], scores=[0, 0.6, 0.995, 1])
    write_report(result, tmp_path / "report.html", Extras(model="m"))
    page = visit(tmp_path / "report.html")
    page.press("#slider", "End")
    assert "--threshold 1=0.999 " in page.inner_text("#slider-command")
    assert slider_counts(page) == [1, 0, 1, 2]
    page.press("#slider", "Home")
    assert page.inner_text("#slider-command").startswith("#")


def test_tables_sort_and_filter_by_keyboard(visit, long_tail):
    page = visit(long_tail[-1])
    for descending in (False, True):
        page.press(".classes th:nth-child(2) button", "Enter")
        sizes = page.locator(".classes tbody td:nth-child(2)").all_inner_texts()
        assert numbers(" ".join(sizes)) == sorted(LONG_TAIL.values(), reverse=descending)
    page.locator("#classes input").press_sequentially("NUMBER-52")
    assert page.locator(".classes tbody th:visible").all_inner_texts() == ["topic-number-52"]
    for link in page.locator("nav a").all():
        assert page.locator(link.get_attribute("href")).count() == 1


def test_the_slider_resets_gives_a_command_and_survives_back(visit, long_tail, tmp_path):
    truth, scores, _, path = long_tail
    page, name = visit(path), "topic-number-3"
    page.select_option("#slider-class", label=name)
    own, predicted = truth == name, scores.argmax(1) == 2
    opening = slider_counts(page)
    assert opening[:2] == [(own & predicted).sum(), (~own & predicted).sum()]
    page.press("#slider", "PageDown")
    moved, threshold = slider_counts(page), page.inner_text("#slider-threshold")
    flagged = scores[:, 2] >= float(threshold)
    assert moved[:2] == [(own & flagged).sum(), (~own & flagged).sum()] != opening[:2]
    assert shlex.split(page.inner_text("#slider-command")) == [
        *("steelyard", "retune", "my model.steelyard", "--threshold", f"{name}={threshold}"),
        *("-o", "my model-retuned.steelyard"),
    ]
    page.goto("about:blank")
    page.go_back()
    assert (page.input_value("#slider-class"), slider_counts(page)) == (name, moved)
    page.press("#slider-reset", "Enter")
    assert slider_counts(page) == opening


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_is_readable(visit, long_tail, scheme):
    page = visit(long_tail[-1])
    page.emulate_media(color_scheme=scheme)
    assert page.evaluate(LEAST_CONTRAST) >= 4.5


def test_print_is_on_white_and_starts_with_the_answers(visit, long_tail):
    page = visit(long_tail[-1], 700)
    page.emulate_media(media="print", color_scheme="dark")
    assert page.evaluate(PRINTED) == ["rgb(28, 36, 48)", True, 0, 0]


def test_compare_recommends_a_method_and_fits_a_phone(visit, tmp_path):
    rng = np.random.default_rng(0)
    y = rng.choice(list("abcde"), 300)
    X = rng.normal(size=(300, 5)) + 2 * (y[:, None] == np.array(list("abcde")))
    board = compare(X, y, ["nothing", "linear"], validation=Validation("holdout"), n_jobs=1)
    board.write_report(tmp_path / "board.html")
    page = visit(tmp_path / "board.html", 390)
    assert "Use linear" in page.inner_text("#next")
    assert "steelyard train DATA --method linear" in page.inner_text("#next code")
    assert page.evaluate(CLIPPED_TABLES) == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 390
