"""Results that commands print as JSON."""

from __future__ import annotations

import dataclasses
from typing import Any


class Reportable:
    def to_dict(self: Any) -> dict[str, Any]:
        """The result as `--json` prints it."""
        return dataclasses.asdict(self)
