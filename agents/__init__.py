"""What learns and what judges: training, evaluation, and adapters for RL libraries.

It is built on the public names of `aggravation_env` alone, a few of which it offers again.

The names in `__all__` are public. They are imported on first use, so that the command starts quickly.
"""

import importlib.resources

import lazy_loader

# The stub lists the public names, for type checkers and for this. Inside a zip it has no path of its own.
with importlib.resources.as_file(importlib.resources.files(__name__) / "__init__.pyi") as _stub:
    __getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, str(_stub))
