"""The players that a config names."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator

from aggravation_env import InputError
from aggravation_env.common.checks import shown
from aggravation_env.common.imports import name_of

from ..player_text import split_weight
from .typed import Section, listed, plain_key

SELF = "self"
MAX_OPPONENTS = 64


def as_text(given: Any) -> str:
    """How a stored config writes a player, a network or an algorithm."""
    return os.fspath(given) if isinstance(given, str | os.PathLike) else name_of(given)


class Opponent(Section):
    player: Any
    """Anything that `load_player` takes."""
    weight: float = Field(default=1.0, ge=0)
    """How often it is drawn."""
    observation: str | None = None
    """What a function or a model is shown."""
    network: Any = None
    """What builds a checkpoint's network, if that is a user's own."""
    vec_normalize: Any = None
    """For a `.zip` that was trained under `VecNormalize`: the path of its statistics, or "rewards-only"."""

    @property
    def is_self(self) -> bool:
        return isinstance(self.player, str) and self.player.strip().lower() == SELF

    def options(self) -> dict[str, str]:
        given = {"observation": self.observation, "network": self.network, "vec_normalize": self.vec_normalize}
        return {name: as_text(value) for name, value in given.items() if value is not None}


def _is_described(given: Any) -> bool:
    return isinstance(given, dict) and "player" in map(plain_key, map(str, given))


def _table_entries(table: dict[Any, Any]) -> Iterator[dict[str, Any]]:
    """TOML reads the key `model.zip` as a table in a table. Its parts are joined again here."""
    for player, given in table.items():
        if not isinstance(given, dict):
            yield {"player": player, "weight": given}
            continue
        options = {plain_key(key): value for key, value in given.items() if plain_key(key) in Opponent.model_fields}
        rest = {f"{player}.{key}": value for key, value in given.items() if plain_key(key) not in options}
        # A mistyped option, which the section will name.
        if rest and (options or any(isinstance(value, bool) for value in rest.values())):
            options, rest = {plain_key(key): value for key, value in given.items()}, {}
        if not rest:
            yield {"player": player, **options}
        yield from _table_entries(rest)


def opponent_entries(given: Any) -> list[dict[str, Any]]:
    """One table for each opponent: from a name, names with commas, a list, or a table of weights or of options."""
    if isinstance(given, dict) and not _is_described(given):
        return list(_table_entries(given))
    return [_weighed_text(item) if isinstance(given, str) else _entry(item) for item in listed(given)]


def _weighed_text(text: str) -> dict[str, Any]:
    player, weight = split_weight(text)
    return {"player": text} if weight is None else {"player": player, "weight": weight}


def _entry(given: Any) -> dict[str, Any]:
    if _is_described(given):
        return {plain_key(key): value for key, value in given.items()}
    if isinstance(given, dict):
        (entry, *others) = list(_table_entries(given)) or [{}]
        if others or not entry:
            raise InputError('it should be one player, such as "expert" or { player = "a:b", observation = "board" }')
        return entry
    return {"player": given}


def _weighted(given: Any) -> list[Opponent]:
    entries = {player_key(entry["player"]): entry for entry in opponent_entries(given)}
    drawn = [opponent for opponent in map(Opponent.model_validate, entries.values()) if opponent.weight]
    if not 0 < len(drawn) <= MAX_OPPONENTS:
        raise InputError(f"it should have 1 to {MAX_OPPONENTS} opponents with a weight above 0")
    return drawn


def player_key(player: Any) -> object:
    """Equal for the same text, or the same object."""
    return os.fspath(player) if isinstance(player, str | os.PathLike) else id(player)


def _unweighted(given: Any) -> Opponent:
    entry = _entry(given)
    opponent = Opponent.model_validate(entry)
    if "weight" in entry:
        raise InputError(f"a weight is only for the opponents of training, not for {shown(opponent.player)} here")
    if opponent.is_self:
        raise InputError(f'"{SELF}" is only an opponent in training. Name a player that stays the same')
    return opponent


def _stored_table(opponents: list[Opponent]) -> Any:
    """A table of weights or, with options, a list of tables: TOML would reorder a table that held both kinds."""
    table: dict[str, Opponent] = {}
    for opponent in opponents:
        name = as_text(opponent.player)
        table[f"<{name.strip('<>')} {len(table) + 1}>" if name in table else name] = opponent  # two lambdas, say
    if any(opponent.options() for opponent in opponents):
        return [{"player": name, "weight": opponent.weight, **opponent.options()} for name, opponent in table.items()]
    return {name: opponent.weight for name, opponent in table.items()}


def _stored_entry(opponent: Opponent) -> Any:
    name = as_text(opponent.player)
    return {"player": name, **options} if (options := opponent.options()) else name


WeightedOpponents = Annotated[list[Opponent], PlainValidator(_weighted), PlainSerializer(_stored_table)]
OneOpponent = Annotated[Opponent, PlainValidator(_unweighted), PlainSerializer(_stored_entry)]
SomeOpponents = Annotated[list[OneOpponent], Field(min_length=1, max_length=MAX_OPPONENTS), BeforeValidator(listed)]
