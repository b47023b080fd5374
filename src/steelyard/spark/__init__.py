"""steelyard on Apache Spark, which only schedules: the local kernels do the work."""

import lazy_loader

from steelyard.spark.requirements import MISSING_PYSPARK, has_pyspark

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name in __all__ and not has_pyspark():
        raise ImportError(MISSING_PYSPARK)
    return _load(name)
