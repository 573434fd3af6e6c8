"""The engine's own figures: playouts, the vector environment, scaling and drawing."""

import random
import tracemalloc

import numpy as np

from aggravation_env import GameBatch, Rules, aggravation_v0, make_player
from aggravation_env.engine.jit import kernel
from aggravation_env.engine.layout import NOBODY
from aggravation_env.engine.moves import has_choice, only_action, play, random_action, start_next_game
from aggravation_env.engine.tables import tables_for
from aggravation_env.util.threads import in_slices
from timing import rates, ratio, summary
from workloads import batch_steps, gymnasium_steps


@kernel
def random_playouts(tables, games):
    rolls = 0
    for game in games:
        start_next_game(tables[0], game)
        while game.winner == NOBODY:
            play(tables[0], game, random_action(game) if has_choice(game) else only_action(game))
            rolls += 1
    return rolls


def playouts(threads):
    games = GameBatch(size=2000, seed=0)._games

    def work():
        return sum(in_slices(lambda rows: random_playouts(tables_for(Rules()), games[rows]), len(games), threads))

    return work


def champion_decisions(name, players):
    batch, champion = GameBatch(Rules(players), 1024, 0, skip_forced=True), make_player(name, Rules(players))
    return lambda: len(batch.step(champion.act(batch.states)))


def frames():
    env = aggravation_v0.env(render_mode="rgb_array")

    def work():
        env.reset()
        for _ in range(30):
            env.step(random.choice(env.game.legal_moves()).action)
            env.render()
        return 30

    return work


if __name__ == "__main__":
    contestants = {
        "random playouts, rolls/s": playouts(1),
        "random playouts on two threads": playouts(2),
        "vector environment, learner steps/s": gymnasium_steps(1024, "holes"),
        **{f'batch of {size:,}, "board"': batch_steps(size, "board") for size in (1000, 10_000, 100_000)},
        **{f'batch of {size:,}, "board", two threads': batch_steps(size, "board", 2) for size in (10_000, 100_000)},
        **{f'batch of {size:,}, "holes"': batch_steps(size, observation="holes") for size in (1000, 100_000)},
        **{
            f"{name}, {players} players, decisions/s": champion_decisions(name, players)
            for players in (2, 4, 6)
            for name in ("champion-v1", "champion-v2")
        },
        "rgb_array frames/s": frames(),
    }
    found = rates(contestants)
    for name, values in found.items():
        on_one = found.get(name.removesuffix(", two threads")) if name.endswith(", two threads") else None
        print(f"{name}: {summary(values)}" + (f", {ratio(values, on_one)} times one thread" if on_one else ""))
    tracemalloc.start()
    million = GameBatch(size=1_000_000, seed=0)
    print(
        "a million games: {:.0f} MB, {:.0f} MB while starting them".format(
            *np.array(tracemalloc.get_traced_memory()) / 1e6
        )
    )
