"""Importing scikit-learn and LightGBM without the libraries that they bring and we do not use.

Those take about a second and 100 MB, which is half of a small job. Only the command line does
this, since it has its process to itself.
"""

import importlib
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any


class _Deferred(ModuleType):
    """Stands for a module, and imports it if anything is ever asked of it."""

    def __getattr__(self, name: str) -> Any:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(importlib.import_module(self.__name__), name)


def import_learners(boosting: bool = False) -> None:
    """Call this before anything else that imports them, and before any thread starts."""
    # None is Python's mark for a module that is absent, which suits the optional ones.
    _import("sklearn.base", {"pandas": None, "scipy.stats": _Deferred("scipy.stats")})
    if boosting:
        unused = ["pandas", "sklearn.model_selection", "sklearn.preprocessing"]
        _import("lightgbm", dict.fromkeys(unused))


def _import(name: str, stand_ins: Mapping[str, Any]) -> None:
    placed = {other: stand_in for other, stand_in in stand_ins.items() if other not in sys.modules}
    sys.modules.update(placed)
    try:
        importlib.import_module(name)
    finally:
        for other, stand_in in placed.items():
            if other in sys.modules and sys.modules[other] is stand_in:
                del sys.modules[other]
