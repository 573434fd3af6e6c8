import itertools

import numpy as np
import pytest

from aggravation_agents import evaluate, evaluate_exact, load_player, solve
from aggravation_env import Game, Rules, States
from aggravation_env.engine.features.marble_sets import all_marble_sets, set_count, set_index
from aggravation_env.engine.layout import GAME
from aggravation_env.engine.tables import tables_for
from aggravation_env.solver import cache_path
from naive_rules import NaiveRules
from support import random_game

pytestmark = pytest.mark.xdist_group("solved game")  # so that only one worker solves it

ONE = Rules(players=2, marbles=1)
TWO = Rules(players=2, marbles=2)


def naive_solution(rules):
    """{(mover's hole, other's hole): the mover's chance before the roll}, by plain value iteration."""
    naive = NaiveRules(rules)
    holes = [*range(naive.track), *[naive.center] * rules.shortcuts]
    pairs = [(a, b) for a in holes for b in holes if not naive.same_place(0, a, 1, b)]
    index, count = {pair: number for number, pair in enumerate(pairs)}, len(pairs)
    # An outcome indexes the values, then one minus the values, then a win.
    outcomes = np.empty((count, 6, rules.arms + 1), int)
    for (a, b), roll in itertools.product(pairs, range(1, 7)):
        moves = naive.moves([[a], [b]], 0, roll)
        again, found = naive.next_player(0, roll, bool(moves)) == 0, []
        for (mine,), (theirs,) in list(moves.values()) or [[[a], [b]]]:
            found.append(
                2 * count if naive.at_home(mine) else index[mine, theirs] if again else count + index[theirs, mine]
            )
        outcomes[index[a, b], roll - 1] = np.resize(found, rules.arms + 1)
    values, outcomes = np.full(count, 0.5), outcomes.T.copy()
    for _ in range(600):
        values = np.concatenate([values, 1 - values, [1]])[outcomes].max(axis=0).mean(axis=0)
    return dict(zip(pairs, values, strict=True))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"safe_stars": True, "unused_six_rolls_again": False},
        {"shortcuts": False},
        {"arms": 6, "star_exit": "home", "center_exit": "home"},
    ],
    ids=str,
)
def test_a_naive_solver_agrees_on_every_position(options):
    rules = Rules(players=2, marbles=1, **options)
    solution, expected = solve(rules), naive_solution(rules)
    assert solution.positions == len(expected)
    found = solution.values(States.from_arrays(rules, [[[b], [a]] for a, b in expected], player=1))[:, 1]
    assert found == pytest.approx(list(expected.values()), abs=2e-6)


def test_the_known_value(cli):
    result = cli("solve", "--players", 2, "--marbles", 1, "--json").json()
    assert result["first_player_wins"] == pytest.approx(0.528965, abs=1e-6)
    assert result["residual"] <= 1e-6
    assert "0.528965" in cli("solve", "--marbles", 1).out


def test_two_marbles_satisfy_bellmans_equation_under_the_naive_rules():
    solution, naive = solve(TWO), NaiveRules(TWO)

    def value(marbles, to_roll):
        return solution.win_chances(Game.from_position(TWO, marbles, to_roll, 1), before_roll=True)[0]

    for game in (game for seed in range(6) for game in random_game(TWO, seed)):
        best, by_roll = min if game.player else max, []
        for roll in range(1, 7):
            moves = naive.moves(game.marbles, game.player, roll)
            to_roll = naive.next_player(game.player, roll, bool(moves))
            by_roll.append(best(value(after, to_roll) for after in list(moves.values()) or [game.marbles]))
        assert value(game.marbles, game.player) == pytest.approx(np.mean(by_roll), abs=2e-6)
        assert solution.win_chances(game)[0] == pytest.approx(by_roll[game.roll - 1], abs=1e-6)
        if values := solution.move_values(game):
            assert values[solution.choose(game)] == max(values.values())


def test_the_index_serves_three_marbles():
    rules = Rules(players=2, marbles=3)
    sets, _ = all_marble_sets(rules)
    games = np.zeros(len(sets), GAME).view(np.recarray)
    games.marbles[:, 0, :3] = sets
    tables = tables_for(rules).view(np.recarray)[0]
    assert len(np.unique(sets, axis=0)) == set_count(rules) == 39_711
    assert [set_index(tables, game, 0) for game in games[::37]] == list(range(0, len(sets), 37))


def test_perfect_cannot_be_exploited_and_random_can():
    perfect, random = evaluate_exact("perfect", rules=ONE), evaluate_exact("random", rules=ONE)
    assert (perfect.mean_regret, perfect.mistakes) == (0, ())
    assert (perfect.win_rate, perfect.exploitability) == pytest.approx((0.5, 0), abs=2e-6)
    assert random.exploitability > 0.5 - random.win_rate > 0.05


@pytest.mark.parametrize("player", ["random", "furthest"])
@pytest.mark.parametrize(
    "rules", [ONE, Rules(players=2, marbles=1, safe_stars=True, unused_six_rolls_again=False)], ids=repr
)
def test_regrets_add_up_to_the_loss_against_perfect(player, rules):
    result = evaluate_exact(player, rules=rules)
    assert result.mean_regret * result.decisions_per_game == pytest.approx(0.5 - result.win_rate, abs=1e-5)
    costs = [mistake.cost_per_game for mistake in result.mistakes]
    assert len(costs) == 5
    assert costs == sorted(costs, reverse=True)
    worst = result.mistakes[0]
    best = solve(rules).choose(Game.from_position(rules, worst.marbles, worst.player, worst.roll))
    assert (best.source, best.target) == worst.best != worst.played


@pytest.mark.parametrize(("player", "opponent"), [("random", "perfect"), ("expert", "furthest"), ("racer", "random")])
def test_simulation_agrees_with_the_exact_rate(player, opponent):
    exact = evaluate_exact(player, opponent, ONE).win_rate
    played = [evaluate(player, opponent, ONE, 1000, seed, luck="perfect") for seed in range(60)]
    # Sixty true 95% intervals miss more than eight times with a chance of 0.3%.
    assert sum(result.interval[0] < exact < result.interval[1] for result in played) >= 52
    assert sum(result.adjusted_interval[0] < exact < result.adjusted_interval[1] for result in played) >= 52


def test_a_player_that_is_not_a_function_of_the_position_is_refused():
    generator = np.random.default_rng(0)

    def wobbly(observations, masks):
        return (masks * (1 + generator.random(masks.shape))).argmax(axis=1)

    with pytest.raises(ValueError, match="same move"):
        evaluate_exact(wobbly, rules=ONE)


def test_a_damaged_cache_is_recomputed_and_threads_do_not_matter(tmp_path, monkeypatch):
    monkeypatch.setenv("AGGRAVATION_CACHE", str(tmp_path))
    values = solve(ONE, threads=1)._table
    path = cache_path(ONE)
    whole, written = path.read_bytes(), path.stat().st_mtime_ns
    assert load_player("perfect", ONE).name == "perfect"
    assert path.stat().st_mtime_ns == written
    for damaged in (b"", whole[:5], whole[:8], whole[:60], whole[:400], whole[:-9], whole[:-2000] + b"\x3f" * 2000):
        path.write_bytes(damaged)
        assert np.array_equal(solve(ONE, threads=3)._table, values)
        assert path.read_bytes()[-4000:] == whole[-4000:]


def test_what_cannot_be_solved_is_refused(cli):
    assert cli("solve", "--players", 3).refused("Only two players")
    assert cli("solve", "--marbles", 4).refused("403,702,661,376 positions", "GB")
    assert cli("evaluate", "perfect").refused("Only two players")


def test_the_exact_command_lists_positions(cli):
    out = cli("evaluate", "furthest", "--exact", "--players", 2, "--marbles", 1).out
    assert "exploitability" in out
    assert len(eval(out.splitlines()[-1].strip()).legal_moves()) > 1
