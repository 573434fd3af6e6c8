"""The Gymnasium environment for language models: prompts are its observations, and replies its actions."""

from __future__ import annotations

import functools
import string
import warnings
from collections.abc import Sequence
from typing import Any

import gymnasium
from gymnasium.spaces import Text
from gymnasium.vector.utils import read_from_shared_memory

from ..engine.episodes import IDLE_ACTION, ILLEGAL
from ..text import final_text, parse_move, prompt
from ..util.checks import IllegalMoveError, InputError, flag, shown
from ..util.threads import exclusive
from .learner_games import Step
from .options import FORFEIT, RAISE, EnvOptions
from .single import AggravationEnv

_CHARACTERS = string.ascii_letters + string.digits + string.punctuation + " \n"
_LONGEST_PROMPT = 4096
_FORFEITED = "The game is over. Your reply named no legal move, so you lose."


class _Prompts(Text):
    """The observation space. It has a type of its own for the sake of `_SharedPrompts`."""


@read_from_shared_memory.register(_Prompts)
class _SharedPrompts(Sequence):
    """The prompts of an `AsyncVectorEnv` as they stand. Gymnasium reads a plain `Text` once, before any is written."""

    def __init__(self, space: _Prompts, memory: Any, n: int = 1) -> None:
        self._read, self._count = functools.partial(read_from_shared_memory.dispatch(Text), space, memory, n), n

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        return self._read()[index]

    def __deepcopy__(self, memo: object) -> tuple[str, ...]:
        return tuple(self._read())


class _Replies(Text):
    """A model may write anything. The length and the characters only bound what `sample` gives."""

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)


class AggravationTextEnv(AggravationEnv, gymnasium.Env):
    """One seat against opponents, in words: what `gymnasium.make("aggravation_env:AggravationText-v1")` makes.

    An observation is a `text.prompt`, or once the game is over its result. An action is a reply, which
    `text.parse_move` reads. One that cannot be read is an illegal action. `info` is as in `AggravationEnv`, but in
    place of the mask it has "moves": how many the prompt lists.
    """

    def __init__(
        self, opponents: Any = "random", seat: int | None = None, *, shuffle: bool = False, **options: Any
    ) -> None:
        """Make the environment. An unknown option or a bad value raises `InputError`.

        Args:
            opponents: As in `AggravationEnv`.
            seat: As in `AggravationEnv`.
            shuffle: List the moves in a random order, since models favour the first.
            **options: The `EnvOptions`, such as `players` and `illegal_action`, but not `observation`.
        """
        for name in options.keys() & {"observation", "mask_in_observation"}:
            raise InputError(f"The text environment shows prompts, and takes no {name}. Leave it out.")
        EnvOptions.from_keywords(options, AggravationTextEnv)  # so that an error names this class and its options
        self._shuffle = flag("shuffle", shuffle)
        super().__init__(opponents, seat, observation="holes", **options)  # the cheapest, and nobody sees it
        self.observation_space = _Prompts(_LONGEST_PROMPT, charset=_CHARACTERS)
        self.action_space = _Replies(_LONGEST_PROMPT, min_length=0, charset=_CHARACTERS)

    @exclusive
    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Play the move that the reply `action` chooses, and the opponents' rolls up to the learner's next move.

        Returns:
            The observation, the reward, terminated, truncated and the info.

        Raises:
            InputError: `action` is not text, or cannot be read under `illegal_action="raise"`.
            PlayerError: An opponent failed. The game is unchanged.
        """
        game = self._games.game(0)
        move = parse_move(game, action, shuffle=self._shuffle)
        if move or game.winners or self._over:
            return super().step(move.action if move else IDLE_ACTION)
        fault = f"The reply {shown(action)} has no `Answer: N` with N from 1 to {len(game.legal_moves())}."
        if self._games.options.illegal_action == RAISE:
            raise IllegalMoveError(fault)
        if self._games.warns_of_forfeit:  # in place of their warning, which speaks of masks
            self._games.warns_of_forfeit = False
            warnings.warn(
                f"{fault} That forfeits the game, which ends it as a loss. To have a random legal move played instead, "
                'pass illegal_action="random". This environment will not warn again.',
                stacklevel=2,
            )
        return super().step(game.action_mask().argmin())  # no position allows every action

    def _is_forfeit(self, step: Step) -> bool:
        return step.events.item(ILLEGAL) and self._games.options.illegal_action == FORFEIT

    def _observation(self, step: Step) -> str:
        game = self._games.game(0)
        if self._is_forfeit(step):
            return _FORFEITED
        return final_text(game, self._seat) if game.winners else prompt(game, shuffle=self._shuffle)

    def _info(self, step: Step) -> dict[str, Any]:
        info = super()._info(step)
        del info["action_mask"]
        return info | {"moves": 0 if self._is_forfeit(step) else len(self._games.game(0).legal_moves())}
