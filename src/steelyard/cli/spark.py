"""`--spark`, which `train`, `predict` and `evaluate` share."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Annotated

import typer

from steelyard.runtime.errors import InputError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from steelyard.validation.schemes import Validation

Spark = Annotated[
    str | None,
    typer.Option(
        metavar="MASTER",
        help="Run on Spark: local[8], spark://host:7077 or sc://host. DATA is Parquet.",
    ),
]

_METHOD = "arsa-forest"


def spark_session(master: str) -> "AbstractContextManager[SparkSession]":
    from steelyard.spark.requirements import require_spark

    require_spark(master)
    from steelyard.spark.session import command_session

    return command_session(master)


def spark_method(method: str, scheme: "Validation", time: str | None, learning_curve: bool) -> str:
    """The method that Spark trains. Options that it cannot honour are refused."""
    if method not in ("auto", _METHOD):
        raise InputError(f"--spark trains {_METHOD}, and not {method}. Leave out --method.")
    unavailable = {
        "--time": time,
        "--validation and --folds": scheme.method != "holdout",
        "--repeats": scheme.repeats > 1,
        "--learning-curve": learning_curve,
    }
    if given := [option for option, value in unavailable.items() if value]:
        raise InputError(f"--spark tests on one stratified hold-out. Leave out {given[0]}.")
    return _METHOD
