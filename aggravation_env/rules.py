"""The options of the game."""

from __future__ import annotations

import dataclasses
from typing import Any

from .util.checks import InputError, flag, known_keys, one_of, whole_number

# The arm that each player takes, by (arms, players).
_SEATS = {
    (4, 2): (0, 2),
    (4, 3): (0, 1, 2),
    (4, 4): (0, 1, 2, 3),
    (6, 2): (0, 3),
    (6, 3): (0, 2, 4),
    (6, 4): (0, 1, 3, 4),
    (6, 5): (0, 1, 2, 3, 4),
    (6, 6): (0, 1, 2, 3, 4, 5),
}
_TEAMS = {4: (2,), 6: (2, 3)}


@dataclasses.dataclass(frozen=True, init=False, repr=False)
class Rules:
    """One variant of the game. It is immutable and hashable, and each argument is also an attribute.

    Args:
        players: How many play, from 2 to 6.
        arms: The board, with 4 or 6 arms. By default 4 for two or four players, and else 6.
        marbles: Each player's marbles, from 1 to 4.
        star_exit: "any" lets a marble stop hopping at any star. With "home" it hops on until its count ends
            or it reaches its last star.
        center_exit: "any" lets a marble leave the center onto any star, and "home" only onto its last star.
        shortcuts: Whether star hops and the center are in play.
        safe_stars: Whether a marble on a star cannot be landed on.
        unused_six_rolls_again: Whether a 6 earns another roll even when it moved nothing.
        teams: The number of teams: 2 with four players, 2 or 3 with six. None for no teams.

    Raises:
        InputError: An option is unknown or has a bad value.
    """

    players: int
    arms: int
    marbles: int
    star_exit: str
    center_exit: str
    shortcuts: bool
    safe_stars: bool
    unused_six_rolls_again: bool
    teams: int | None

    def __init__(
        self,
        /,
        players: int = 4,
        arms: int | None = None,
        marbles: int = 4,
        star_exit: str = "any",
        center_exit: str = "any",
        shortcuts: bool = True,
        safe_stars: bool = False,
        unused_six_rolls_again: bool = True,
        teams: int | None = None,
        **unknown: Any,
    ) -> None:
        known_keys("option", unknown, RULE_OPTIONS)
        players = whole_number("players", players, 2, 6)
        arms = _default_arms(players) if arms is None else whole_number("arms", arms, 4, 6)
        if (arms, players) not in _SEATS:
            fits = "4 or 6" if players <= 4 else "6"
            raise InputError(f"arms must be {fits} for {players} players, not {arms}.")
        if teams is not None:
            teams = whole_number("teams", teams, 2, 3)
            if teams not in _TEAMS.get(players, ()):
                raise InputError(
                    f"teams={teams} does not fit {players} players: use 2 with four players, 2 or 3 with six."
                )
        vars(self).update(
            players=players,
            arms=arms,
            marbles=whole_number("marbles", marbles, 1, 4),
            star_exit=one_of("star_exit", star_exit, ("any", "home")),
            center_exit=one_of("center_exit", center_exit, ("any", "home")),
            shortcuts=flag("shortcuts", shortcuts),
            safe_stars=flag("safe_stars", safe_stars),
            unused_six_rolls_again=flag("unused_six_rolls_again", unused_six_rolls_again),
            teams=teams,
        )

    @property
    def seats(self) -> tuple[int, ...]:
        """The arm of the board at which each player sits."""
        return _SEATS[self.arms, self.players]

    @property
    def sides(self) -> int:
        """How many can win: teams, or else players. Player `p` is on side `p % sides`."""
        return self.teams or self.players

    @property
    def num_actions(self) -> int:
        """The size of the action space. An action is `marble * (arms + 1) + route`."""
        return self.marbles * (self.arms + 1)

    def replace(self, **options: Any) -> Rules:
        """These rules with some `options` changed. A default board follows the number of players."""
        return Rules(**{**stated_options(self), **options})

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in stated_options(self).items())
        return f"Rules({options})"


RULE_OPTIONS = tuple(field.name for field in dataclasses.fields(Rules))


def _default_arms(players: int) -> int:
    return 4 if players in (2, 4) else 6


def stated_options(rules: Rules) -> dict[str, Any]:
    """The number of players, and every option that is not at its default."""
    usual = vars(Rules(rules.players))
    return {name: value for name, value in vars(rules).items() if name == "players" or value != usual[name]}


def require_rules(rules: object) -> Rules:
    if not isinstance(rules, Rules):
        raise InputError(f"rules must be a Rules, such as Rules(players=4), not {rules!r}.")
    return rules


def rules_or_default(rules: object) -> Rules:
    return Rules() if rules is None else require_rules(rules)


def members(rules: Rules, side: int) -> tuple[int, ...]:
    """The players of a side; none for the side -1, which stands for no winner."""
    return tuple(range(side, rules.players, rules.sides)) if side >= 0 else ()
