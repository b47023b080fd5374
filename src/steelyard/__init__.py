"""Classification when the classes that matter are rare.

The public names are listed in ``__init__.pyi``. Each loads on first use, since importing
scikit-learn, Numba and Polars takes over a second.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
