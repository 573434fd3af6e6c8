"""Load the players that a config names, and know them again when the run is resumed."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Callable
from typing import Any, TypeVar

from aggravation_env import InputError, LoadedPlayer, OpponentPool, load_player
from aggravation_env.common.champion_files import V1
from aggravation_env.common.files import user_path
from aggravation_env.common.imports import require_named
from aggravation_env.common.models import REWARDS_ONLY
from aggravation_env.common.name_clashes import warn_if_hidden

from ..champions import champion_was_v1
from ..identity import digest_of, repeatable_moves
from .config import Config
from .opponents import SELF, Opponent, as_text, player_key

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Players:
    training: list[LoadedPlayer | None]  # None for the pool of earlier weights
    validation: LoadedPlayer
    report: list[LoadedPlayer]
    perfect: LoadedPlayer | None  # if the run loads it anyway, or needs it for regret
    folder: str  # the working folder in which the run began
    digests: dict[str, str]  # of those that could change, by name

    @classmethod
    def load(cls, config: Config, before: dict[str, Any] | None = None) -> Players:
        """`before` is what `stored` gave when the run was last saved."""
        folder = before["folder"] if before else os.getcwd()
        evaluation, digests, loaded = config.evaluation, dict[str, str](), dict[object, LoadedPlayer]()

        def load(opponent: Opponent) -> LoadedPlayer:
            # An option need only be stated once for a player.
            twins = [other for other in config.opponents if player_key(other.player) == player_key(opponent.player)]
            opponent = next((other for other in [opponent, *twins] if other.options()), opponent)
            key = (player_key(opponent.player), *opponent.options().items())
            if key not in loaded:
                name = as_text(opponent.player)
                name += f" {len(loaded)}" if name in digests else ""
                known = before["digests"].get(name) if before else None
                loaded[key], digests[name] = in_first_folder(folder, lambda: _unchanged(opponent, config, known))
            return loaded[key]

        if config.plays_itself:
            warn_if_hidden(SELF, "the learner's own earlier versions")
        for opponent in config.training_opponents if config.format > 1 else ():
            _require_own_options(opponent, config)
        training = [None if opponent.is_self else load(opponent) for opponent in config.training_opponents]
        validation, report = load(evaluation.opponent), [load(opponent) for opponent in evaluation.report]
        perfect = load(Opponent(player="perfect")) if evaluation.regret else loaded.get(("perfect",))
        return cls(training, validation, report, perfect, folder, digests)

    def stored(self) -> dict[str, Any]:
        return {"folder": self.folder, "digests": self.digests}


def in_first_folder(folder: str, load: Callable[[], T]) -> T:
    """A relative path or a module means what it did where the run began; failing that, what it does here."""
    if folder == os.getcwd() or not os.path.isdir(folder):
        return load()
    try:
        with contextlib.chdir(folder):
            return load()
    except InputError as first:
        with contextlib.suppress(InputError):
            return load()
        raise first


def _unchanged(opponent: Opponent, config: Config, known: str | None) -> tuple[LoadedPlayer, str]:
    for given in (opponent.player, opponent.network, opponent.vec_normalize):
        require_named(given if isinstance(given, str) else "", "Repeat the call of train() with resume=.")
    options = {name: getattr(opponent, name) for name in opponent.options()}
    player = load_player(_as_begun(opponent.player, config), config.rules, **options)
    digest = _digest(opponent, player)
    if known not in (None, digest):
        raise InputError(
            f"The opponent {as_text(opponent.player)} is not the one that the run began with: it has been replaced "
            "or changed. Put the earlier one back, or begin a new run from this one's weights with start_from."
        )
    return player, digest


def _require_own_options(opponent: Opponent, config: Config) -> None:
    """No setting under [evaluation] may change the weights, so training takes no option from there."""
    twins = (other for other in config.opponents if player_key(other.player) == player_key(opponent.player))
    if not opponent.options() and (options := next(filter(None, map(Opponent.options, twins)), None)):
        raise InputError(
            f"The opponent {as_text(opponent.player)} has its {' and '.join(options)} only under [evaluation]. Give "
            f"that under {config.algorithm_class.name}.opponents, from where the evaluation takes it too."
        )


def _as_begun(player: Any, config: Config) -> Any:
    """A run in format 1 keeps the champion that it began with."""
    if config.format == 1 and isinstance(player, OpponentPool):
        return OpponentPool([_as_begun(member, config) for member in player.players], player.weights)
    if config.format == 1 and isinstance(player, str) and champion_was_v1(name := player.strip().lower(), config.rules):
        return name.replace("champion", V1)
    return player


def _digest(opponent: Opponent, player: LoadedPlayer) -> str:
    """A model is known by its files. Code, and an .onnx, may load files that we cannot see, so their moves count."""
    is_text, suffix = isinstance(opponent.player, str), player.source.suffix.lower() if player.source else ""
    moves = repeatable_moves(player) if not is_text or suffix in (".py", ".onnx") else None
    if moves and suffix != ".onnx":
        return digest_of(moves)
    files = [member.source for member in player.members if member.source] if is_text else []
    if isinstance(statistics := opponent.vec_normalize, str | os.PathLike) and statistics != REWARDS_ONLY:
        files.append(user_path(statistics))
    known = b"".join(file.read_bytes() for file in files) + (moves or b"")
    return digest_of(known) if known else ""
