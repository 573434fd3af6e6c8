"""How a config names other players, and how it stores them. `seats.py` works out where they sit.

A table is a list of `Opponent`. If none has a seat it is a pool, from which each seat draws. Otherwise each has one,
and those of one seat are its pool.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, StrictInt

from aggravation_env import InputError
from aggravation_env.util.checks import shown

from ..text import split_players, split_weight
from .sections import AlgorithmSettings, Section, Weight, Widths, as_list, as_text, plain_key, word

SELF, LEARNER = "self", "learner"
MAX_OPPONENTS = 64


class Opponent(Section):
    """Anything that `load_player` takes, with how often it is drawn, where it sits, and options of `load_player`."""

    player: Any
    weight: Weight = 1.0
    seat: Annotated[int, Field(ge=1)] | None = None  # counted to the learner's left, or over the other teams
    observation: Any = None
    network: Any = None
    algorithm: Any = None
    vec_normalize: Any = None
    method: str | None = None
    output: StrictInt | str | None = None
    batch_size: int | None = None
    sample: bool | None = None

    @property
    def is_self(self) -> bool:
        return isinstance(self.player, str) and word(self.player) == SELF

    @property
    def is_learner(self) -> bool:
        return isinstance(self.player, str) and word(self.player) == LEARNER

    @property
    def is_fixed(self) -> bool:
        return not (self.is_self or self.is_learner)

    @property
    def key(self) -> object:
        return _player_key(self.player)

    @property
    def options(self) -> dict[str, Any]:
        """Those for `load_player` that are set."""
        return {name: value for name, value in self if name not in ("player", "weight", "seat") and value is not None}

    def stored_options(self) -> dict[str, str | int]:
        return {name: value if isinstance(value, int) else as_text(value) for name, value in self.options.items()}


Table = list[Opponent]
THE_LEARNER, EXPERT, RANDOM = ([Opponent(player=name)] for name in (LEARNER, "expert", "random"))


class BareList(Table):
    """A pool that was typed as a list, with no weight to show that it is one. `typed` has its names, repeats too."""

    typed: list[str]


def _player_key(player: Any) -> object:
    """Equal for the same text, or the same object."""
    return os.fspath(player) if isinstance(player, str | os.PathLike) else id(player)


def opponent_entries(given: Any) -> list[dict[str, Any]]:
    """One dict for each opponent: from names with commas or plus signs, a list, or a table of weights or options."""
    if isinstance(given, dict) and not _has_player_key(given):
        return list(_table_entries(given))
    if not isinstance(given, str):
        return [_entry(item) for item in as_list(given)]
    pairs = list(map(split_weight, as_list(given)))
    if len(pairs) == 1 and pairs[0][1] is None:
        return _seated_entries(pairs[0][0])
    if any(len(_seated_entries(player)) > 1 for player, _ in pairs):
        raise InputError(
            'it should be seats, as "a+b+c", or a pool, as "a=3, b". For a pool in one seat, list tables such as '
            '{ player = "a", seat = 1, weight = 3 }'
        )
    return [{"player": player} | ({} if weight is None else {"weight": weight}) for player, weight in pairs]


def _seated_entries(text: str) -> list[dict[str, Any]]:
    names = split_players(text, "+")
    if not all(names):
        raise InputError('it should have a player on each side of a plus sign, as in "expert+self+expert"')
    return [{"player": name} | ({"seat": seat} if names[1:] else {}) for seat, name in enumerate(names, start=1)]


def _has_player_key(table: dict[Any, Any]) -> bool:
    return "player" in (plain_key(str(key)) for key in table)


def _table_entries(table: dict[Any, Any]) -> Iterator[dict[str, Any]]:
    """TOML reads the key `model.zip` as a table in a table. Its parts are joined again here."""
    for player, given in table.items():
        if not isinstance(given, dict):
            yield {"player": player, "weight": given}
        elif given and not any(plain_key(key) in Opponent.model_fields or type(given[key]) is bool for key in given):
            yield from _table_entries({f"{player}.{key}": value for key, value in given.items()})
        else:
            yield {"player": player} | {plain_key(key): value for key, value in given.items()}


def _entry(given: Any) -> dict[str, Any]:
    if not isinstance(given, dict):
        return {"player": given}
    if _has_player_key(given):
        return {plain_key(key): value for key, value in given.items()}
    if len(entries := list(_table_entries(given))) != 1:
        raise InputError('it should be one player, such as "expert" or { player = "a:b", observation = "board" }')
    return entries[0]


def _table(entries: list[dict[str, Any]]) -> Table:
    opponents = {(one.key, one.seat): one for one in map(Opponent.model_validate, entries)}
    drawn = [opponent for opponent in opponents.values() if opponent.weight]
    if not 0 < len(drawn) <= MAX_OPPONENTS:
        raise InputError(f"it should have 1 to {MAX_OPPONENTS} opponents with a weight above 0")
    if len({opponent.seat is None for opponent in drawn}) > 1:
        raise InputError("either each of its players has a seat, or none has")
    return drawn


def _is_bare(entries: list[dict[str, Any]]) -> bool:
    return len(entries) > 1 and not any(entry.keys() & {"weight", "seat"} for entry in entries)


def _training_table(given: Any) -> Table:
    table = _table(entries := opponent_entries(given))
    if len(table) > 1 and _is_bare(entries) and not isinstance(given, dict):
        table = BareList(table)
        table.typed = [as_text(entry["player"]) for entry in entries]
    return table


def _is_empty(given: Any) -> bool:
    return isinstance(given, str | list | tuple | dict) and not given


def _partners(given: Any) -> Table:
    table = [] if _is_empty(given) else _table(opponent_entries(given))
    if is_seated(table):
        raise InputError('it should be one player or a pool. To seat each partner, name every seat under "opponents"')
    return table


def _judge(given: Any) -> Table:
    if _is_empty(given):
        return []
    table = _table(entries := _seated_entries(given) if isinstance(given, str) else opponent_entries(given))
    if _is_bare(entries) and len(table) > 1:
        raise InputError('it should be one player, seats such as "a+b+c", or a pool such as { a = 1, b = 1 }')
    if len(entries) == 1 and "weight" in entries[0] and not table[0].seat:
        raise InputError(f"a weight is only for a pool, not for {shown(table[0].player)} alone")
    if any(opponent.is_self for opponent in table):
        raise InputError(f'"{SELF}" is only an opponent in training. Name a player that stays the same')
    return table


def _stored_table(table: Table) -> Any:
    """A table of weights or, with seats or options, a list of tables: TOML would reorder a table of both kinds."""
    named: dict[tuple[str, int | None], Opponent] = {}
    for one in table:
        name = as_text(one.player)  # two lambdas, say, have the same
        named[f"<{name.strip('<>')} {len(named) + 1}>" if (name, one.seat) in named else name, one.seat] = one
    if not any(one.options or one.seat for one in table):
        return {name: one.weight for (name, _), one in named.items()}
    return [
        {"player": name, "weight": one.weight, **({"seat": seat} if seat else {}), **one.stored_options()}
        for (name, seat), one in named.items()
    ]


def _stored_judge(table: Table) -> Any:
    if len(table) != 1 or table[0].seat:
        return _stored_table(table)
    name = as_text(table[0].player)
    return {"player": name, **table[0].stored_options()} if table[0].options or "+" in name else name


TrainingTable = Annotated[Table, PlainValidator(_training_table), PlainSerializer(_stored_table)]
Judge = Annotated[Table, PlainValidator(_judge), PlainSerializer(_stored_judge)]
# A stored report has room for all the opponents of training, and for the rows that `Seats.report` adds to them.
Judges = Annotated[list[Judge], Field(max_length=2 * MAX_OPPONENTS), BeforeValidator(as_list)]


def is_seated(table: Table) -> bool:
    return any(opponent.seat for opponent in table)


def before_seats(table: Table) -> Table:
    """What a table meant in the configs' formats 1 and 2, in which "learner" and "a+b" could only be paths."""
    if is_seated(table):
        return [Opponent(player="+".join(as_text(one.player) for one in table))]
    return [one.model_copy(update={"player": f"./{one.player}"}) if one.is_learner else one for one in table]


class OpponentSettings(AlgorithmSettings):
    """The settings of an algorithm that can learn against opponents. The trainer loads them, and keeps their pool.

    Attributes:
        opponents: Players and their weights, or seats as in "expert+self+expert". "self" is a pool of the learner's
            earlier weights, and "learner" is the learner itself. That also plays all seats of its own team.
        pool_size: How many of the latest "self" keeps.
        pool_renewals: How often the learner's weights join "self", evenly over the run.
    """

    opponents: TrainingTable = THE_LEARNER
    pool_size: int = Field(default=4, ge=1, le=16)
    pool_renewals: int = Field(default=10, ge=1, le=1000)

    def is_coalition(self) -> bool:
        """Override it to train a coalition: the learner then has all sides but one, which the opponents play.

        The network must give each side's log odds of winning when it is that one. Checkpoints play as a `Coalition`.
        """
        return False


class PolicySettings(OpponentSettings):
    """The settings of an algorithm that learns a policy.

    Attributes:
        opponents: As in `OpponentSettings`, but by default "expert". They also draw the learner's partners.
        partners: With teams, a player or a pool for the learner's partners, in place of the opponents.
        pool_size: As in `OpponentSettings`, and so is `pool_renewals`.
        hidden: The layers of a shipped network's policy.
        value_hidden: The layers of its critic.
    """

    opponents: TrainingTable = EXPERT
    partners: Annotated[Table, PlainValidator(_partners), PlainSerializer(_stored_table)] = []
    hidden: Widths = [64, 32]
    value_hidden: Widths = [64, 32]

    @property
    def shares_seats(self) -> bool:
        """Whether "learner" is among the opponents or the partners, so that the algorithm needs a `Seating`."""
        return any(one.is_learner for one in [*self.opponents, *self.partners])
