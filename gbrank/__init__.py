"""Ranking objectives for gradient boosting."""

import lazy_loader

__version__ = "0.1.0.dev0"

# The names in __init__.pyi load on first use: Numba, polars and scikit-learn each take long to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
