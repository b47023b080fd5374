"""A Spark session for one command."""

import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException, PySparkRuntimeError
from pyspark.sql import SparkSession

from steelyard.runtime.errors import InputError
from steelyard.spark.requirements import CONNECT_SCHEME, MISSING_JAVA
from steelyard.spark.tasks import relayed

_THIS_MACHINE = re.compile(r"local|spark://(127\.0\.0\.1|localhost):")
_SETTINGS = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "OFF",
    # So that columns and times mean what they do when the same files are read without Spark.
    "spark.sql.caseSensitive": "true",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
}
_LOOPBACK = {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}


def start_session(master: str, settings: dict[str, str] | None = None) -> SparkSession:
    """With the master on this machine, nothing listens on the network."""
    if master.startswith(CONNECT_SCHEME):
        own = {key: value for key, value in _SETTINGS.items() if key.startswith("spark.sql.")}
        return SparkSession.builder.remote(master).config(map={**own, **(settings or {})}).create()
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    settings = _SETTINGS | (settings or {})
    if _THIS_MACHINE.match(master):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        settings |= _LOOPBACK
    return (
        SparkSession.builder.master(master)
        .appName("steelyard")
        .config(map={**settings})
        .getOrCreate()
    )


@contextmanager
def command_session(master: str) -> Iterator[SparkSession]:
    """A session in which Spark's failures become short messages. A running one is borrowed."""
    warnings.filterwarnings("ignore", category=FutureWarning, module="pyspark")
    running = SparkSession.getActiveSession()
    try:
        spark = running or start_session(master)
    except PySparkRuntimeError as error:
        raise InputError(f"Spark did not start. {MISSING_JAVA}") from error
    except (Py4JJavaError, PySparkException) as error:
        raise InputError(f"Cannot use the master {master!r}: {_cause(error)}") from error
    try:
        with relayed(spark):
            yield spark
    except (Py4JJavaError, PySparkException) as error:
        raise InputError(f"Spark failed: {_cause(error)}") from error
    finally:
        if running is None:
            spark.stop()


def _cause(error: Exception) -> str:
    """The lines that name exceptions, without the stack between them."""
    lines = [line for line in str(error).splitlines() if line.strip() and not line[0].isspace()]
    lines = lines[isinstance(error, Py4JJavaError) :]
    return " ".join(line.lstrip(": ")[:400] for line in dict.fromkeys(lines[:1] + lines[-1:]))
