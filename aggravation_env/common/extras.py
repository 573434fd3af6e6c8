"""Optional dependencies."""

from __future__ import annotations

import importlib.util


class MissingExtraError(ImportError):
    pass


def require_extra(extra: str, feature: str, *modules: str) -> None:
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise MissingExtraError(
                f"{feature} needs {module}. Install aggravation-env with its [{extra}] extra: "
                f"pip install '.[{extra}]' in a checkout."
            )
