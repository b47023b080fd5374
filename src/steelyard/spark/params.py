"""pyspark.ml's conventions: parameters, their getters and setters, and saving."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.util import (
    DefaultParamsReadable,
    DefaultParamsReader,
    DefaultParamsWritable,
    DefaultParamsWriter,
)
from pyspark.sql import DataFrame, SparkSession

from steelyard.archive.model_file import load
from steelyard.sampling.provenance_columns import PROVENANCE_COLUMNS
from steelyard.spark.tasks import require_classic

MODEL_FILE = "model.steelyard"
TEXT, WHOLE, NUMBER = TypeConverters.toString, TypeConverters.toInt, TypeConverters.toFloat
_DEFAULTS: dict[tuple[str, str], Any] = {}


def param(name: str, default: Any, convert: Callable[[Any], Any] | None, doc: str) -> Param[Any]:
    _DEFAULTS[name, doc] = default
    return Param(Params._dummy(), name, doc, convert)


class PipelineStage(Params, DefaultParamsWritable, DefaultParamsReadable[Any]):
    """Takes its parameters by keyword, and has ``getX`` and ``setX`` for each."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name in [name for name, value in vars(cls).items() if isinstance(value, Param)]:
            title = name[0].upper() + name[1:]
            setattr(cls, f"get{title}", lambda self, name=name: self.getOrDefault(name))
            setattr(cls, f"set{title}", lambda self, value, name=name: self._set(**{name: value}))

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self._setDefault(**{each.name: _DEFAULTS[each.name, each.doc] for each in self.params})
        self.setParams(**params)

    def setParams(self, **params: Any) -> Self:
        if unknown := [name for name in params if not self.hasParam(name)]:
            known = ", ".join(each.name for each in self.params)
            raise TypeError(f"{type(self).__name__} has no parameter {unknown[0]}. It has {known}.")
        return self._set(**params)

    def _value(self, name: str) -> Any:
        return self.getOrDefault(name)


class Labelled(PipelineStage):
    labelCol = param("labelCol", "label", TEXT, "The classes: numbers, strings or booleans.")
    weightCol = param("weightCol", None, TEXT, "The rows' weights.")


class Featured(Labelled):
    featuresCol = param("featuresCol", "features", TEXT, "A column of vectors, arrays or texts.")
    inputCols = param(
        "inputCols",
        None,
        TypeConverters.toListString,
        "Plain columns, in place of featuresCol. With neither, every column of no other use.",
    )
    groupCol = param("groupCol", None, TEXT, "Rows that share this are held out together.")
    seed = param("seed", 0, WHOLE, "Same seed, same result.")

    def _feature_names(self, frame: DataFrame) -> list[str]:
        if names := self._value("inputCols"):
            return list(names)
        if self.isSet("featuresCol") or self._value("featuresCol") in frame.columns:
            return [self._value("featuresCol")]
        used = {*map(self._value, ("labelCol", "weightCol", "groupCol")), *PROVENANCE_COLUMNS}
        return [name for name in frame.columns if name not in used]

    def _seed(self) -> int:
        return int(self._value("seed")) % 2**32


class HoldsLocal(PipelineStage):
    """A model whose saved folder has an ordinary steelyard model file in it."""

    local: Any

    def __init__(self, local: Any = None, **params: Any) -> None:
        super().__init__(**params)
        self.local = local

    def write(self) -> DefaultParamsWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> DefaultParamsReader[Any]:
        return _Reader(cls)


class _Writer(DefaultParamsWriter):
    def saveImpl(self, path: str) -> None:
        require_classic(self.sparkSession, "Saving a model's folder")
        super().saveImpl(path)
        with tempfile.TemporaryDirectory() as folder:
            self.instance.local.save(Path(folder, MODEL_FILE))  # type: ignore[attr-defined]
            files, near, far = _hadoop(self.sparkSession, folder, path)
            files.copyFromLocalFile(near, far)


class _Reader(DefaultParamsReader[Any]):
    def load(self, path: str) -> Any:
        if Path(path).is_file():
            return self.cls(load(path))  # type: ignore[call-arg]
        require_classic(self.sparkSession, "Loading a model's folder")
        model = super().load(path)
        with tempfile.TemporaryDirectory() as folder:
            files, near, far = _hadoop(self.sparkSession, folder, path)
            files.copyToLocalFile(far, near)
            model.local = load(Path(folder, MODEL_FILE))
        return model


def _hadoop(spark: SparkSession, near: str, far: str) -> tuple[Any, Any, Any]:
    """The file system of ``far``, which may be a cluster's, and the model file in each folder."""
    jvm: Any = spark._jvm
    near_path, far_path = (jvm.org.apache.hadoop.fs.Path(str(it), MODEL_FILE) for it in (near, far))
    return far_path.getFileSystem(spark._jsc.hadoopConfiguration()), near_path, far_path
