import subprocess
import sys

import pytest
from typer.testing import CliRunner

from steelyard.cli.app import COMMANDS, app


@pytest.mark.parametrize("name", [command.__name__ for command in COMMANDS])
def test_each_command_has_help_with_an_example(name):
    shown = CliRunner().invoke(app, [name, "--help"]).stdout
    assert f"steelyard {name} " in shown.partition("Example")[2]
    assert "--quiet" in shown


def test_help_loads_no_heavy_library():
    script = "import sys, steelyard.cli.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "numba", "polars", "sklearn"} & set(loaded)


def test_the_shell_can_complete_a_command():
    asking = {
        "_STEELYARD_COMPLETE": "complete_bash",
        "COMP_WORDS": "steelyard tr",
        "COMP_CWORD": "1",
    }
    assert CliRunner().invoke(app, env=asking, prog_name="steelyard").stdout.split() == ["train"]


def _loaded_by(*arguments):
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); "
    script += "from steelyard.cli.app import main; main()"
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return set(subprocess.check_output(command, text=True).splitlines()[-1].split())


def test_commands_load_only_the_libraries_that_they_use(tmp_path):
    table, model, scored = tmp_path / "rows.csv", tmp_path / "model", tmp_path / "scored.csv"
    table.write_text("x,label\n" + "".join(f"{n / 7},{int(n > 45)}\n" for n in range(60)))
    trained = _loaded_by("train", table, "--trees", 6, "-o", model)
    assert "lightgbm" in trained
    assert "lightgbm" not in _loaded_by("predict", model, table, "-o", scored)
    unused = {"pandas", "scipy.stats", "sklearn", "numba"}
    assert not unused & _loaded_by("inspect", table)
    assert not unused & _loaded_by("evaluate", scored, "--prediction", "prediction")
