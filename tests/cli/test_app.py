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
