import dataclasses
import re
import sys
import tracemalloc

import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO

from aggravation_agents import compare, evaluate, evaluate_exact, evaluate_many, load_player, make_sb3_env, tournament
from aggravation_agents.seeds import Purpose, derive_seed
from aggravation_env import (
    Game,
    IllegalMoveError,
    OpponentPool,
    PlayerError,
    Rules,
    ValuePlayer,
    make_player,
    read_record,
)
from support import FirstMove, first_legal

TWO = Rules(players=2)
SHORT = Rules(players=2, marbles=2)


@pytest.mark.parametrize("rules", [TWO, Rules(players=5), Rules(teams=2), Rules(players=6, teams=3)], ids=repr)
def test_duplicate_dice_give_equal_players_exactly_their_share(rules):
    result = evaluate("expert", "expert", rules, games=120, luck="race")
    assert result.win_rate == pytest.approx(1 / rules.sides) == result.equal_share
    assert result.aggravations_given == pytest.approx(result.aggravations_taken)
    assert [share.games for share in result.by_seat] == [120 // rules.sides] * rules.sides


@pytest.mark.parametrize("games", [1, 7, 1921])
def test_exactly_the_games_asked_for_are_played(games):
    result = evaluate("racer", "random", Rules(players=3, marbles=1), games=games)
    assert result.games == games == sum(share.games for share in result.by_beginner)
    assert result.wins == sum(share.wins for share in result.by_seat)
    assert 0 <= result.interval[0] <= result.win_rate <= result.interval[1] <= 1


def test_counts_agree_with_the_records(tmp_path):
    rules = Rules(players=3)
    result = evaluate("hunter", ["random", "racer"], rules, games=30, record=tmp_path / "games")
    records = [read_record(path) for path in sorted((tmp_path / "games").iterdir())]
    assert [record.players for record in records[:2]] == [
        ("hunter", "random", "racer"),
        ("racer", "hunter", "random"),
    ]
    totals = np.zeros(7)
    for record in records:
        seat, moves = record.players.index("hunter"), [turn.move for turn in record.turns if turn.move]
        own = [move for move in moves if move.owner == seat]
        totals += [
            record.final_position().winners == (seat,),
            record.turns[0].player == seat,
            len(record.turns),
            sum(move.aggravates is not None for move in own),
            sum(move.aggravates == seat for move in moves),
            sum(move.path[0] == move.source + 14 for move in own),
            sum(move.target == 88 for move in own),
        ]
    counts = [
        result.mean_rolls,
        result.aggravations_given,
        result.aggravations_taken,
        result.star_hops,
        result.center_entries,
    ]
    assert [result.wins, result.by_beginner[0].games, *(30 * count for count in counts)] == pytest.approx(totals)
    with pytest.raises(FileExistsError):
        evaluate("hunter", games=4, record=tmp_path / "games")


@pytest.mark.parametrize("rules", [Rules(players=3, arms=4, marbles=2), Rules(teams=2, marbles=2)], ids=repr)
@pytest.mark.parametrize("luck", ["race", "champion"])
def test_each_seat_gets_the_result_that_it_would_get_if_it_were_judged(rules, luck):
    names, match = ["expert", "furthest", "racer", "hunter"][: rules.players], {"games": 240, "luck": luck}
    result = evaluate(names[0], names[1:], rules, **match)
    assert [one.player for one in result.by_player] == names
    for seat, found in enumerate(result.by_player):
        judged = evaluate(names[seat], names[seat + 1 :] + names[:seat], rules, **match)
        for field in ("games", "wins", "interval", "adjusted_win_rate", "adjusted_interval"):
            assert getattr(found, field) == pytest.approx(getattr(judged, field))


def test_a_mixed_table_prints_each_player(cli):
    assert re.search(
        r"\nfurthest +8 ", cli("evaluate", "racer", "--opponents", "random,expert+furthest+expert", "--games", 8).out
    )


@pytest.mark.parametrize("games", [1, 4, 12, 20])
def test_a_tiny_match_claims_no_efficiency_and_keeps_its_rate_in_its_interval(games):
    for seed in range(30):
        result = evaluate("furthest", "expert", Rules(marbles=2), games, seed, luck="race")
        assert result.plain_games_per_game is None
        assert result.adjusted_interval[0] <= result.adjusted_win_rate <= result.adjusted_interval[1]


def test_results_depend_on_the_seed_but_not_on_threads(tiny_run):
    player = load_player(tiny_run, sample=True)
    one, three, other = (
        evaluate(player, "random", games=4000, luck="race", threads=n, seed=s) for n, s in ((1, 0), (3, 0), (3, 1))
    )
    assert one == three
    assert one.mean_rolls != other.mean_rolls
    assert one.settings[0] == {"name": str(tiny_run), "observation": "moves", "sample": True, "depth": 0}


def test_memory_is_flat_in_the_number_of_games():
    def peak(games):
        tracemalloc.start()
        evaluate("racer", "random", Rules(players=2, marbles=1), games, threads=1)
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    peak(10)
    assert peak(50_000)[0] < 1.2 * peak(4000)[0]


def test_seeds_for_different_uses_are_far_apart():
    seeds = sorted(derive_seed(seed, purpose) for seed in range(20) for purpose in Purpose)
    assert np.diff(seeds).min() > 10**10


def test_luck_adjustment_is_unbiased_even_with_a_wrong_estimate():
    def backwards(marbles, player):
        ahead = np.tanh((marbles[:, 1].sum(axis=1) - marbles[:, 0].sum(axis=1)) / 60)
        return np.column_stack([1 + ahead, 1 - ahead]) / 2

    good, wrong = (evaluate("expert", "racer", SHORT, 20_000, luck=luck) for luck in ("race", backwards))
    assert good.win_rate == wrong.win_rate
    assert good.interval[0] < good.adjusted_win_rate < good.interval[1]
    assert wrong.adjusted_interval[0] < good.adjusted_win_rate < wrong.adjusted_interval[1]
    unadjusted = evaluate("expert", "racer", SHORT, 20_000, luck=None)
    assert unadjusted.plain_games_per_game < wrong.plain_games_per_game < 4 < good.plain_games_per_game


def test_luck_sharpens_a_match_against_a_far_weaker_player():
    result = evaluate("expert", "random", games=4000)
    assert np.ptp(result.adjusted_interval) < 0.9 * np.ptp(result.interval)
    assert result.plain_games_per_game > 1.3


def test_a_close_two_player_game_is_worth_several():
    assert evaluate("expert", "careful", TWO, 4000, luck="race").plain_games_per_game > 4


def test_tables_with_teams():
    rules = Rules(teams=2)
    assert evaluate("expert", "random", rules, 8).opponents == ("random", "expert", "random")
    assert len(evaluate("expert", ["random", "racer", "random"], rules, 8).by_seat) == 4
    with pytest.raises(ValueError, match="2 opponents do not fill"):
        evaluate("expert", ["random", "racer"], rules, 8)


def test_the_ladder_is_the_default():
    results = evaluate_many("expert", rules=SHORT, games=10)
    assert [result.opponents[0] for result in results] == [
        "random",
        "furthest",
        "racer",
        "hunter",
        "careful",
        "expert",
    ]


@pytest.mark.parametrize(
    ("player", "other", "verdict"),
    [("expert", "furthest", "better"), ("random", "racer", "worse"), ("racer", "racer", "undecided")],
)
def test_comparisons(player, other, verdict):
    result = compare(player, other, rules=TWO, games=6000, luck="race")
    assert result.verdict == verdict
    assert (result.games < 6000) == (verdict != "undecided")
    assert result.difference == pytest.approx(
        result.player.adjusted_win_rate - result.against.adjusted_win_rate, abs=0.01
    )


def test_a_comparisons_interval_holds_the_exact_difference():
    rules = Rules(players=2, marbles=1)
    exact = [evaluate_exact(player, "careful", rules).win_rate for player in ("expert", "random")]
    for seed in range(5):
        low, high = compare("expert", "random", "careful", rules, 4000, seed).interval
        assert low < exact[0] - exact[1] < high
        assert high - low < (exact[0] - exact[1]) / 3  # or holding it would say little


def test_a_function_is_asked_in_batches_and_agrees_with_the_same_player():
    sizes = []

    def first(observations, masks):
        sizes.append(observations.shape)
        return first_legal(masks)

    batched = evaluate(load_player(first, TWO, observation="holes"), "racer", games=100, luck=None)
    single = evaluate(FirstMove(), "racer", TWO, games=100, luck=None)
    assert dataclasses.replace(batched, player="FirstMove", settings=single.settings) == single
    assert sizes[0][0] > 50
    assert sizes[0][1] == 11


@pytest.mark.parametrize("fault", ["raises", "illegal"])
def test_a_failing_agent_is_named_with_the_position(fault):
    def picky(observations, masks):
        in_center = observations[:, 3] == 60
        if fault == "raises" and in_center.any():
            raise KeyError("center")
        return np.where(in_center, 19, masks.shape[1] - 1 - first_legal(masks[:, ::-1]))

    with pytest.raises(PlayerError, match="picky") as failure:
        evaluate(load_player(picky, TWO, observation="holes"), games=50, luck=None)
    game = eval(re.search(r"Game\.from_position\(.*roll=\d\)", str(failure.value))[0], {"Game": Game, "Rules": Rules})
    assert game.marbles[game.player][3] == 60


def test_command(cli):
    result = cli(
        "evaluate", "Expert", "--opponents", "random", "--games", "1e2", "--seed", 3, "--players", 2, "--json"
    ).json()
    expected = evaluate("expert", "random", TWO, 100, 3)
    assert [result[key] for key in ("games", "wins", "win_rate")] == [100, expected.wins, expected.win_rate]
    assert result["interval"] == list(expected.interval)
    several = cli("evaluate", "racer", "--opponents", "random,hunter+careful+expert", "--games", 8, "--json").json()
    assert [row["opponents"] for row in several["results"]] == [
        ["random"] * 3,
        ["hunter", "careful", "expert"],
    ]
    assert "it began" in cli("evaluate", "racer", "--opponents", "random", "--games", 8, "--no-shortcuts").out
    assert "Verdict: better" in cli("evaluate", "racer", "--against", "random", "--players", 2, "--marbles", 2).out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["exprt"], "Did you mean 'expert'"),
        (["expert", "--games", "0"], "games must be"),
        (["expert", "--games", "1e30"], "games must be"),
        (["expert", "--games", "many"], "whole number"),
        (["expert", "--seed", "-1"], "seed must be"),
        (["expert", "--players", "9"], "players must be"),
        (["expert", "--opponent", "random"], "--opponents"),
        (["expert", "--luck", "rase"], "Did you mean 'race'"),
        (["expert", "--luck", "racer"], "no values"),
        (["expert@1"], "cannot search"),
        (["expert", "--exact", "--against", "racer"], "does not go with"),
        (["expert", "--method", "act"], "cannot apply"),
        (["expert", "--output", "0"], "cannot apply"),
        (["expert", "--observation", "bord"], "Did you mean 'board'"),
        (["no_such_module:agent"], "Cannot import"),
        (["json:nothing"], "has no"),
        (["math:pi"], "neither a Player"),
        (["."], "Name a run folder"),
    ],
)
def test_bad_input_is_refused(cli, arguments, words):
    assert cli("evaluate", *arguments).refused(words)


def test_a_checkpoint_brings_its_rules(cli, tiny_run):
    assert cli("evaluate", "expert", "--opponents", tiny_run, "--games", 4, "--json").json()["rules"]["players"] == 2
    assert cli("evaluate", tiny_run, "--players", 4).refused("Rules(players=2)", "Rules(players=4)")


def test_a_module_in_the_working_folder(cli, tmp_path):
    (tmp_path / "my_agents.py").write_text(
        "print('chatter')\ndef act(observations, masks):\n"
        "    return (observations.reshape(-1, 1, 19)[:, 0, :1] * 0 + masks).argmax(1)\n"
        "class Mine:\n    def choose(self, game):\n        return game.legal_moves()[0]\n"
    )
    common = ["--opponents", "random", "--games", 8, "--json"]
    result = cli("evaluate", "my_agents:act", "--observation", "holes", *common).json()
    assert result["settings"][0]["observation"] == "holes"
    assert cli("evaluate", "my_agents:Mine", *common).json()["mean_rolls"] == result["mean_rolls"]
    assert cli("evaluate", "my_agents:act", *common).refused("my_agents:act", "--observation", "Game.from_position")


@pytest.mark.parametrize("fault", [ValueError, FloatingPointError, IllegalMoveError, KeyError])
def test_a_fault_of_ours_is_not_called_bad_input(cli, monkeypatch, fault):
    def broken(*arguments):
        raise fault("inside")

    monkeypatch.setattr("scipy.special.betaincinv", broken)
    outcome = cli("evaluate", "expert", "--opponents", "random", "--games", 8, "--luck", "none")
    assert outcome.code == 1
    assert "Traceback" in outcome.err
    assert "not in your input" in outcome.err


def test_a_method_can_be_named(cli, write_module):
    code = """
        class Both:
            def act(self, observation): raise KeyError
            def choose(self, game): return game.legal_moves()[0]
    """
    write_module("two_ways", code)
    found = cli("evaluate", "two_ways:Both", "--method=choose", "--opponents=racer", "--games=4", "--json").json()
    assert found["mean_rolls"] == evaluate(FirstMove(), "racer", games=4).mean_rolls


def test_a_failing_luck_function_is_a_value_error():
    with pytest.raises(ValueError, match=r"estimate <lambda> must return numbers of shape"):
        evaluate("expert", rules=SHORT, games=2, luck=lambda marbles, player: player)


def test_a_luck_function_is_never_tried_as_a_player():
    seen = set()

    def half(marbles, player=0):
        seen.add(marbles.shape[1:])
        return np.full((len(marbles), 2), 0.5)

    assert evaluate("expert", rules=SHORT, games=2, luck=half).luck == "half"
    assert seen == {(2, 2)}


def test_an_object_that_judges_luck_does_so_by_its_values():
    class Critic(torch.nn.Linear):
        def values(self, batch):
            return make_player("race", SHORT).values(batch)

    expected = evaluate("expert", "racer", SHORT, 20, luck=ValuePlayer(Critic(1, 1).values, SHORT, name="Critic"))
    assert evaluate("expert", "racer", SHORT, 20, luck=Critic(1, 1)) == expected


@pytest.mark.parametrize(
    "play",
    [
        lambda: evaluate_many("counted:Mine", ["counted:Rival", ["counted:Rival"]], SHORT, 2, luck=None),
        lambda: evaluate(["counted:Mine", "racer"], "counted:Rival", SHORT, 2, luck=None),
        lambda: compare("counted:Mine", "racer", "counted:Rival", SHORT, 2, luck=None),
        lambda: tournament(["counted:Mine", "counted:Rival"], SHORT, 2),
    ],
    ids=["evaluate_many", "seeds", "compare", "tournament"],
)
def test_each_player_is_loaded_once(write_module, play):
    code = """
        made = []
        class Mine:
            def __init__(self): made.append(type(self).__name__)
            def choose(self, game): return game.legal_moves()[0]
        class Rival(Mine): pass
    """
    write_module("counted", code)
    play()
    assert sys.modules["counted"].made == ["Mine", "Rival"]


def test_a_live_model_brings_the_rules_of_its_environment():
    rules = Rules(players=2, marbles=2, shortcuts=False)
    model = MaskablePPO("MlpPolicy", make_sb3_env(1, rules=rules), n_steps=2, batch_size=2)
    assert evaluate(model, games=2, luck=None).rules == evaluate("racer", model, games=2, luck=None).rules == rules
    assert compare("racer", model, games=2, luck=None).player.rules == tournament([model], games=2).rules == rules


def test_a_pool_on_the_command_line(cli):
    result = cli("evaluate", "racer", "--pool", "expert=3,random", "--games", 40, "--luck", "none", "--json").json()
    expected = evaluate("racer", OpponentPool(["expert", "random"], [3, 1]), games=40, luck=None)
    assert (result["opponents"], result["mean_rolls"]) == (list(expected.opponents), expected.mean_rolls)


@pytest.mark.filterwarnings("error")
def test_records_that_repeat_a_game_warn(tmp_path):
    with pytest.warns(UserWarning, match="Only 3 of the 12 records.*play_games"):
        evaluate("expert", "expert", games=12, luck=None, record=tmp_path / "same")
    evaluate("expert", "random", games=12, luck=None, record=tmp_path / "different")


@pytest.mark.parametrize(
    "code",
    [
        "sys.exit()",
        "def agent(observations, masks): sys.exit()",
        "class agent:\n def __init__(self): sys.exit(0)",
        "class agent:\n def choose(self, game): sys.exit(0)",
        "class agent:\n thread_safe = True\n def values(self, states): sys.exit(0)",
        "class agent:\n @property\n def choose(self): sys.exit(0)",
    ],
)
def test_an_agent_that_exits_is_named(cli, write_module, code):
    write_module("quitter", f"import sys\n{code}")
    outcome = cli("evaluate", "quitter:agent", "--games", 4, "--luck", "none")
    assert outcome.refused("quitter", "called sys.exit(")


@pytest.mark.parametrize("name", ["test", "random", "numpy"])
def test_a_module_that_a_library_hides_is_named(cli, tmp_path, name):
    (tmp_path / f"{name}.py").write_text("def act(observations, masks): return masks.argmax(1)")
    assert cli("evaluate", f"{name}:act").refused(f"{name}.py in the working folder is hidden", "Rename")
