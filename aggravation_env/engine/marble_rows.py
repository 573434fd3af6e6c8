"""The layout of the observation "marbles": a row for each player and for each marble, the same under all rules.

Players come in turn order from the observer, and an `index` counts them so. A marble has a row only while it is in
play, on the track or in the center. A row has features, and then places, each of which counts the marbles that stand
there. A change to what is written in them needs a new version of the observation.
"""

from __future__ import annotations

import numpy as np

from ..board import ROLLS
from .layout import HORIZONS, MAX_HOLES, MAX_MARBLES, MAX_PLAYERS

LANES = len(HORIZONS)
RIVAL_REACH, OWN_REACH = 13, 6  # how many holes a marble sees on each side
RIVAL_WINDOW = 2 * RIVAL_REACH + 1

PLAYER_FEATURES = (
    *("rolls_left", "root_rolls_left", "lead", "race_chance", "pace", "on_track", "rivals_on_track", "side_to_roll"),
    *(*(f"cannot_use_{die}" for die in ROLLS), "cannot_use", "rivals_in_base"),
    *("mean_rival", "next_player", "previous_player", "risk_before_turn", "risk_after_turn", "risk_from_mover"),
    *(f"wait_{places}" for places in range(MAX_PLAYERS)),
    *(f"seat_spacing_{spacing}" for spacing in range(1, MAX_PLAYERS - 1)),
)
MARBLE_FEATURES = (
    *(f"player_{name}" for name in PLAYER_FEATURES[:LANES]),
    *(f"{kind}_{horizon}" for kind in ("risk", "risk_from_base", "threat") for horizon in HORIZONS),
    *(*(f"must_use_{die}" for die in ROLLS), "must_use", "cannot_use"),
    *("in_play", "loss", "danger_before_turn", "danger_after_turn", "risk_before_turn", "risk_after_turn"),
    "risk_from_mover",
)
PLAYER_PLACES = tuple(f"{whose}_on_{hole}" for whose in ("own", "rival", "partner") for hole in range(MAX_HOLES))
MARBLE_PLACES = (
    *(f"hole_{hole}" for hole in range(MAX_HOLES)),
    *(f"{rival}_at_{ahead:+}" for rival in ("earlier", "later") for ahead in range(-RIVAL_REACH, RIVAL_REACH + 1)),
    *(f"own_at_{ahead:+}" for ahead in range(-OWN_REACH, OWN_REACH + 1)),
)
PLAYER_WIDTH, MARBLE_WIDTH = len(PLAYER_FEATURES), len(MARBLE_FEATURES)

FAR = 1000  # further than any window reaches
LISTED = MAX_PLAYERS * MAX_MARBLES + MAX_MARBLES + 2
# What is noted while the rows of one game are worked out.
NOTES = np.dtype(
    [
        ("marble_row", "f4", -(-MARBLE_WIDTH // 16) * 16),
        # By index.
        ("player_rows", "f4", (MAX_PLAYERS, PLAYER_WIDTH)),
        ("left", "f4", MAX_PLAYERS),
        ("root", "f4", MAX_PLAYERS),
        ("chance", "f4", MAX_PLAYERS),
        ("on_track", "f4", MAX_PLAYERS),
        ("player", "u1", MAX_PLAYERS),
        # By side, in the same order.
        *((name, "f4", MAX_PLAYERS) for name in ("pace", "strength", "side_to_roll")),
        *((name, "f4", MAX_PLAYERS) for name in ("side_root", "side_on_track", "side_in_base")),
        # For each marble on the track or in the center.
        ("index", "u1", LISTED),
        ("slot", "u1", LISTED),
        ("hole", "u1", LISTED),
        ("ring", "i4", LISTED),  # its place on the ring, as player 0 numbers that
        ("weight", "f4", LISTED),  # its player's race chance
        # The same marbles as one player meets them.
        ("attackers", "i4", LISTED),  # offsets into `encounters`, as are the next two
        ("victims", "i4", LISTED),
        ("starters", "i4", MAX_PLAYERS),  # the rivals' marbles in Base
        ("window", "i4", LISTED),  # the first place of the window in which it is seen
        ("rival_ring", "i4", LISTED),
        ("places", "i4", LISTED),
        ("ones", "f4", LISTED),
    ],
    align=True,
)
