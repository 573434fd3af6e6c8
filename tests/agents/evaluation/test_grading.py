"""`grade`, its file of positions, and what results say of a language model's replies."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

from aggravation_agents import benchmark, compare, evaluate, evaluate_many, grade, payoffs, tournament, write_positions
from aggravation_agents.evaluation.grading import decisions, figures_of
from aggravation_env import (
    Board,
    Coalition,
    Game,
    InputError,
    OpponentPool,
    Rules,
    exact_win_rate,
    load_player,
    make_player,
    text,
)
from support import reading_player

SOLVED, TWO = Rules(players=2, marbles=2), Rules(players=2)


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def game_of(line):
    return Game.from_position(Rules(**line["rules"]), line["marbles"], line["player"], line["roll"])


def first(prompts):
    return ["Answer: 1"] * len(prompts)


class Mumbler:
    """Every fourth of its replies cannot be read."""

    def __init__(self):
        self.count = 0

    def __call__(self, prompts):
        self.count += len(prompts)
        return ["Hm." if number % 4 == 0 else "1" for number in range(self.count - len(prompts), self.count)]


def test_the_positions_are_fixed_by_the_seed_offer_a_choice_and_come_from_all_stages():
    states = decisions(Rules(), 1500, 0)
    assert states[:40] == decisions(Rules(), 40, 0) != decisions(Rules(), 40, 1)
    assert len(states) == 1500 and (states.action_masks().sum(axis=1) > 1).all()
    assert hashlib.sha256(states[:1000].keys().tobytes()).hexdigest()[:16] == "9dd43427f539a7c1"
    assert len(np.unique(states.keys())) > 1450
    at_home = ((states.marbles >= 56) & (states.marbles < 60)).sum(axis=2)[np.arange(1500), states.player]
    assert (np.bincount(at_home) > 50).tolist() == [True] * 4


def test_the_figures_are_those_of_the_judges_values_one_position_at_a_time():
    result, states, board = grade("racer", SOLVED, 300, seed=4), decisions(SOLVED, 300, 4), Board(SOLVED)
    perfect, racer, found = make_player("perfect", SOLVED), make_player("racer", SOLVED), {}
    for game in map(states.game, range(300)):
        values, moves = perfect.move_values(game), game.legal_moves()
        ends = [{move.source, move.target} for move in moves]
        kinds = {
            "leaving Base": any(move.source == 0 for move in moves),
            "hits": any(move.aggravates is not None for move in moves),
            "stars": any(pair & set(board.stars) and board.center not in pair for pair in ends),
            "the center": any(board.center in pair for pair in ends),
            "Home": any(board.is_home(move.target) for move in moves),
        }
        best = max(values.values())
        for kind in ["all", *([kind for kind in kinds if kinds[kind]] or ["other"])]:
            found.setdefault(kind, []).append([best - values[racer.choose(game)], best - np.mean([*values.values()])])
    assert (result.judge, result.exact, len(found)) == ("perfect", True, 7)
    for kind, part in {"all": result, **result.by_kind}.items():
        regrets, of_random = np.transpose(found[kind])
        assert (part.positions, part.best_share) == (len(regrets), pytest.approx(np.mean(regrets < 1e-6)))
        assert [part.mean_regret, part.random_regret] == pytest.approx([regrets.mean(), of_random.mean()], abs=1e-6)
        assert part.interval[0] <= part.mean_regret < part.interval[1]


def test_it_ranks_players_as_their_exact_win_rates_do():
    names, rules = ["perfect", "expert", "racer", "furthest", "random"], Rules(2, marbles=1)
    regrets = [grade(name, rules).mean_regret for name in names]
    rates = [exact_win_rate(name, "perfect", rules) for name in names]
    assert regrets[0] == 0 and np.argsort(regrets).tolist() == np.argsort(rates)[::-1].tolist()


@pytest.mark.parametrize("name", ["random", "racer", "expert", "champion"])
def test_the_interval_holds_the_true_regret(name):
    states = decisions(SOLVED, 10_000, 0)
    values, actions = make_player("perfect", SOLVED).action_values(states), make_player(name, SOLVED, 0).act(states)
    regrets = np.nanmax(values, axis=1, keepdims=True) - values
    played = regrets[np.arange(len(states)), actions]
    for count in (30, 200, 1000):
        samples = np.random.default_rng(0).integers(len(states), size=(600, count))
        low, high = np.transpose([figures_of(regrets[rows], actions[rows]).interval for rows in samples])
        assert np.mean((low <= played.mean()) & (played.mean() <= high)) > 0.935
    # The champion errs so little that the one blunder for which the interval allows is most of its width.
    assert name == "champion" or np.mean(high - low) < 1.3 * 3.92 * played.std() / count**0.5


def test_the_judge_is_the_strongest_network_unless_another_is_named():
    for rules, judge in {TWO: "champion-v1", Rules(6, teams=3): "champion-v2"}.items():
        result = grade(judge, rules, 50)
        assert (result.judge, result.exact, result.mean_regret, result.best_share) == (judge, False, 0, 1)
        assert grade(judge, rules, 50, judge="race").mean_regret > 0 < result.interval[1]


def test_a_grade_can_be_repeated_and_leaves_the_player_as_it_was():
    player = load_player(text.TextPlayer(first), TWO)
    assert grade("random", TWO, 100) == grade("random", TWO, 100) != grade("random", TWO, 100, seed=1)
    assert grade(player, positions=100, shuffle=True).mean_regret != grade(player, positions=100).mean_regret
    assert not player.shuffle


def test_a_model_gets_the_grade_of_the_moves_that_it_names():
    result = grade(reading_player("expert", TWO), TWO, 200, shuffle=True)
    assert result.by_kind == grade("expert", TWO, 200).by_kind
    assert result.settings["notes"] == ["0 of 200 replies (0.0%) could not be read."]


@pytest.mark.parametrize("shuffle", [False, True])
def test_the_file_has_the_prompts_and_rewards_of_the_grade(tmp_path, shuffle):
    asked, rules = [], Rules(teams=2)
    player = text.TextPlayer(lambda prompts: asked.extend(prompts) or first(prompts))
    result = grade(player, rules, 100, seed=3, shuffle=shuffle)
    write_positions(tmp_path / "a.jsonl", rules, 100, seed=3, shuffle=shuffle)
    lines, judge = lines_of(tmp_path / "a.jsonl"), make_player("champion-v2", rules)
    assert [line["prompt"] for line in lines] == asked
    assert np.mean([line["regrets"][0] for line in lines]) == pytest.approx(result.mean_regret, abs=1e-6)
    assert sum("hits" in line["kinds"] for line in lines) == result.by_kind["hits"].positions
    for line in lines:
        game = game_of(line)
        moves = [text.parse_move(game, str(number + 1), shuffle=shuffle) for number in range(len(line["actions"]))]
        assert [move.action for move in moves] == line["actions"]
        assert [judge.move_values(game)[move] for move in moves] == pytest.approx(line["values"], abs=1e-5)
    with pytest.raises(FileExistsError):
        write_positions(tmp_path / "a.jsonl")


def test_by_default_positions_for_training_are_not_those_of_a_grade(cli, tmp_path):
    small = "--players", 2, "--marbles", 2
    write_positions(tmp_path / "python.jsonl", SOLVED, 3000)
    assert cli("grade", "--out", "train.jsonl", "--positions", 3000, *small).code == 0
    assert cli("grade", "expert", "--out", "test.jsonl", *small).code == 0
    python, train, test = (lines_of(tmp_path / f"{name}.jsonl") for name in ("python", "train", "test"))
    assert python == train and len(train) == 3000
    assert [game_of(line).key() for line in test] == decisions(SOLVED, 1000, 0).keys().tolist()

    def without_colours(lines):
        return {str((line["marbles"][:: 1 - 2 * line["player"]], line["roll"])) for line in lines}

    assert not without_colours(train) & without_colours(test)


def test_what_cannot_be_graded(cli):
    for player, words in [(OpponentPool(["expert", "racer"]), "several players"), (Coalition("race"), "coalition")]:
        with pytest.raises(InputError, match=words):
            grade(player, TWO, 10)
    assert cli("grade", "expert", "--marbles", 1, "--no-shortcuts").refused("never offers a choice")
    assert cli("grade", "expert", "--judge", "racer").refused("no values")
    assert cli("grade").refused("Name a player")
    assert cli("grade", "--out", "a.jsonl", "--method", "act").refused("--method is for a player")
    assert cli("grade", "support:hits", "--out", "a.jsonl").refused("TextPlayer") and not Path("a.jsonl").exists()


MODEL = """
    from aggravation_env.text import TextPlayer

    mute = TextPlayer(lambda prompts: [""] * len(prompts), shuffle=True)
"""


def test_the_command(cli, write_module, tmp_path):
    write_module("models", MODEL)
    result = grade("expert", TWO, 100, seed=2)
    words = "grade", "expert", "--players", 2, "--positions", 100, "--seed", 2
    assert cli(*words, "--json").json() == json.loads(json.dumps(result.to_dict()))
    printed = cli(*words).out
    assert "judged by champion-v1" in printed and f" {100 * result.mean_regret:.3f} (" in printed
    printed = cli("grade", "models:mute", "--positions", 20, "--out", "a.jsonl").out
    assert "seed 0, moves shuffled" in printed
    assert "models:mute: 20 of 20 replies (100.0%) could not be read. A random legal move was played" in printed
    assert all(line["prompt"] == text.prompt(game_of(line), shuffle=True) for line in lines_of(tmp_path / "a.jsonl"))


RESULTS = {
    "evaluate": lambda model: evaluate(model, "random", TWO, 6).settings[0],
    "opponent": lambda model: evaluate("random", model, Rules(3), 3).settings[2],
    "pool": lambda model: evaluate("random", OpponentPool([model, "racer"]), TWO, 12).settings[1],
    "compare": lambda model: compare(model, "random", "random", TWO, games=6).player.settings[0],
    "payoffs": lambda model: payoffs([model, "random"], Rules(3), 1).settings[0],
    "tournament": lambda model: next(one for one in tournament([model], TWO, 4).settings if one["name"] == "model"),
    "benchmark": lambda model: benchmark("duel", model, games=4).by_seed[0].settings,
    "grade": lambda model: grade(model, TWO, 30).settings,
}


@pytest.mark.parametrize("name", RESULTS)
def test_every_result_counts_the_replies_that_went_into_it(name):
    ask = Mumbler()
    settings = RESULTS[name](text.TextPlayer(ask, name="model"))
    unreadable = (ask.count + 3) // 4
    assert ask.count > 20 and settings["replies"] == {
        "count": ask.count,
        "unreadable": unreadable,
        "unreadable_share": unreadable / ask.count,
        "played_instead": "random",
    }


def test_a_result_has_none_of_the_replies_of_other_results():
    model = load_player(text.TextPlayer(first), TWO)
    results = [*evaluate_many(model, ["random", "expert"], games=4), evaluate(model, "random", games=4)]
    counts = [result.settings[0]["replies"]["count"] for result in results]
    assert counts[0] == counts[2] != counts[1] and sum(counts) == model.replies
    assert "replies" not in results[0].settings[1]


@pytest.mark.parametrize(
    "command",
    [
        "evaluate models:mute --opponents random,racer --players 2",
        "evaluate random --against models:mute --players 2",
        "evaluate racer expert --opponents models:mute --players 2",
        "payoffs models:mute random --players 2",
        "tournament models:mute --players 2",
        "benchmark duel models:mute",
        "cross-play models:mute racer --teams 2 --marbles 2",
    ],
)
def test_every_command_prints_them(cli, write_module, command):
    write_module("models", MODEL)
    assert "replies (100.0%) could not be read. A random legal move" in cli(*command.split(), "--games", 4).out
