"""One line for each RL library. A library is imported only when its function is called."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from aggravation_env import AggravationAEC, AggravationVectorEnv, aggravation_v0
from aggravation_env.common.extras import require_extra
from aggravation_env.common.signatures import takes_options_of

if TYPE_CHECKING:
    from .sb3 import AggravationVecEnv


@takes_options_of(AggravationVectorEnv, without=["autoreset_mode"])
def make_sb3_env(num_envs: int = 512, *, seed: int | None = None, **options: Any) -> AggravationVecEnv:
    """The native vector environment as an SB3 VecEnv with masks. A bad option raises `InputError`.

    Its attribute `native` is the `AggravationVectorEnv` inside, which has `states` and `state_dict`.

    Args:
        num_envs: The number of games.
        seed: Game `i` takes `seed + i`.
        **options
    """
    require_extra("train", "make_sb3_env", "stable_baselines3")
    from .sb3 import AggravationVecEnv

    return AggravationVecEnv(num_envs, seed, **options)


@takes_options_of(AggravationAEC)
def configure_rllib(config: Any, **options: Any) -> Any:
    """Point an RLlib `PPOConfig` at the AEC environment, with one masked policy for all seats.

    Args:
        config: The config, which is changed and returned.
        **options
    """
    from .rllib import configure

    return configure(config, options)


@takes_options_of(AggravationAEC)
def make_torchrl_env(**options: Any) -> Any:
    """The AEC environment for TorchRL. All seats are in the group "players", whose "mask" says who moves.

    Args:
        **options
    """
    from torchrl.envs.libs.pettingzoo import PettingZooWrapper

    env = aggravation_v0.env(**options)
    return PettingZooWrapper(env, group_map={"players": env.possible_agents}, use_mask=True, categorical_actions=True)


@takes_options_of(AggravationAEC)
def make_tianshou_env(**options: Any) -> Any:
    """The AEC environment for Tianshou. Pass what it collects through `split_tianshou_seats`.

    Args:
        **options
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
    from ..ray_workers import ray_workers

    return ray_workers(None)
