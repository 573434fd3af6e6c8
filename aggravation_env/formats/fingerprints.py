"""How a user's observation or reward function is known again without its code: by what it gives in some positions."""

from __future__ import annotations

from typing import Any

import numpy as np

from .rules import stored_rules


def fingerprint(rows: np.ndarray) -> list[float]:
    """One number for each row. No two columns have the same weight, so that a change of their order shows."""
    flat = rows.reshape(len(rows), -1)
    return (flat @ (1 + np.arange(1, flat.shape[1] + 1) * 0.618034 % 1)).tolist()


def same_fingerprint(one: Any, other: Any) -> bool:
    """Equal but for rounding, which differs between machines."""
    return len(one) == len(other) and bool(np.allclose(one, other, rtol=0, atol=1e-5 * np.abs(one).max()))


def observation_record(observation: Any, states: Any) -> dict[str, Any]:
    """What a file says of an `Observation` beside its name: its shape, and its fingerprint in some `States`."""
    positions = {name: getattr(states, name).tolist() for name in ("marbles", "player", "roll")}
    about = {"shape": list(observation.shape), "rules": stored_rules(states.rules), "positions": positions}
    return about | {"fingerprint": fingerprint(states.observe(observation))}
