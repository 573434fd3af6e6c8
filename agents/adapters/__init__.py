"""One line for each RL library. A library is imported only when its function is called."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from aggravation_env import AggravationVectorEnv, EnvOptions, InputError, aggravation_v0
from aggravation_env.util.imports import require_extra
from aggravation_env.util.seeds import Seeds

if TYPE_CHECKING:
    from .sb3 import AggravationVecEnv


def make_sb3_env(
    num_envs: int = 512,
    *,
    seed: Seeds = None,
    env_id: str = "Aggravation-v1",
    monitor_dir: str | os.PathLike | None = None,
    render_mode: str | None = "rgb_array",
    **options: Any,
) -> AggravationVecEnv:
    """What SB3's `make_vec_env` makes, at the speed of the native vector environment. A bad option raises `InputError`.

    Its method `set_opponents(opponents, indices=None)` replaces the opponents, each game's from its next beginning on.
    Its attribute `native` is the `AggravationVectorEnv` inside, which has `states` and `state_dict`.

    Args:
        num_envs: The number of games.
        seed: One seed, which is spread over the games so that no two seeds share one, or a list with one for each.
            The method `seed`, which SB3's algorithms call with their own, takes the same.
        env_id: "Aggravation-v1", or one of `TASK_IDS`.
        monitor_dir: A folder in which to log each episode, for SB3's `load_results`. It must hold no episodes yet.
        render_mode: As for any environment. The default is that of `make_vec_env`.
        **options: `opponents` and the other arguments of `AggravationVectorEnv` but `autoreset_mode`, and the
            `EnvOptions`.
    """
    require_extra("train", "make_sb3_env", "stable_baselines3")
    from .sb3 import AggravationVecEnv

    if "autoreset_mode" in options:
        raise InputError("An SB3 VecEnv always resets in the same step. Leave autoreset_mode out.")
    EnvOptions.from_keywords(options, make_sb3_env, AggravationVectorEnv)  # here, to suggest these arguments too
    options |= {"render_mode": render_mode, "autoreset_mode": "same_step"}
    return AggravationVecEnv(env_id, num_envs, seed, monitor_dir, options)


def configure_rllib(config: Any, **options: Any) -> Any:
    """Point an RLlib `PPOConfig` at the AEC environment, with one masked policy for all seats.

    Args:
        config: The config, which is changed and returned.
        **options: The `EnvOptions`.
    """
    from .rllib import configure

    return configure(config, options)


def make_torchrl_env(**options: Any) -> Any:
    """The AEC environment for TorchRL. All seats are in the group "players", whose "mask" says who moves.

    `options` are `mask_in_info`, as in `AggravationAEC`, and the `EnvOptions`.
    """
    from .torchrl import make_env

    return make_env(options)


def make_tianshou_env(**options: Any) -> Any:
    """The AEC environment for Tianshou. Pass what it collects through `split_tianshou_seats`.

    `options` are `mask_in_info`, as in `AggravationAEC`, and the `EnvOptions`.
    """
    from .tianshou import TianshouEnv

    return TianshouEnv(aggravation_v0.env(**options))


def split_tianshou_seats(buffer: Any) -> Any:
    """A new Tianshou buffer in which each seat's moves in each finished game are an episode of their own.

    Tianshou's own multi-agent dispatch gives a seat only the steps in which it moved, so losers never see
    their reward, and follows each with another seat's observation.

    Args:
        buffer: What a collector gathered from `make_tianshou_env`.

    Raises:
        InputError: It holds no finished game.
    """
    from .tianshou import split_seats

    return split_seats(buffer)


def local_ray() -> AbstractContextManager[object]:
    """A Ray on this machine for the length of a `with` block: on loopback, without dashboard or usage statistics."""
    require_extra("ray", "local_ray", "ray")
    from ..workers import ray_workers

    return ray_workers(None)


def register_openspiel() -> None:
    """Make the game known to OpenSpiel, as in `pyspiel.load_game("python_aggravation(players=2)")`.

    Its parameters are the options of `Rules`, with 0 for None, and `observation`. Who begins and each die are chance
    nodes; the outcome `k` of a die is the roll `k + 1`. The actions are ours, and one more, `rules.num_actions`,
    which passes a roll that cannot be used.

    A state's `states` is its position as a `States`, so that `player.act(state.states)` asks one of our players.
    Where they answer `PASS`, apply `rules.num_actions`.
    `game.new_initial_state(states)` begins at a position. Calling this function again does no harm.
    """
    require_extra("openspiel", "register_openspiel", "pyspiel")
    import pyspiel

    from .openspiel import GAME_TYPE, AggravationGame

    pyspiel.register_game(GAME_TYPE, AggravationGame)
