import io

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.figure import Figure

from steelyard import InputError, evaluate

KINDS = ["balance", "classes", "confusion", "roc", "precision_recall", "reliability"]


@pytest.mark.filterwarnings("error")
def test_each_plot_draws_on_given_axes_and_leaves_the_settings_alone(simulated):
    _, _, result = simulated({"$1 to $x^": 80, "_other": 30, "rare": 5})
    settings, figure = mpl.rcParams.copy(), Figure()
    for kind, ax in zip(KINDS, figure.subplots(2, 3).flat, strict=True):
        assert result.plot(kind, ax) is ax
        assert ax.has_data()
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    assert mpl.rcParams.copy() == settings
    assert [text.get_text() for text in figure.axes[3].get_legend().texts] == result.classes


def test_the_drawn_curves_enclose_the_reported_areas(simulated):
    _, _, result = simulated({"ok": 150, "fraud": 20})
    x, y = result.plot("roc", Figure().add_subplot()).lines[0].get_data()
    assert np.trapezoid(y, x) == pytest.approx(result.roc_auc)
    x, y = result.plot("precision_recall", Figure().add_subplot()).lines[0].get_data()
    assert np.diff(x) @ y[1:] == pytest.approx(result.average_precision)


@pytest.mark.parametrize(("kind", "message"), [("roc", "needs scores"), ("pie", "kinds are")])
def test_a_plot_that_cannot_be_drawn_says_why(kind, message):
    with pytest.raises(InputError, match=message):
        evaluate([0, 1], [0, 1]).plot(kind, Figure().add_subplot())
