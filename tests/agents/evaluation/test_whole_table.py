"""`payoffs` and `cross_play`."""

import itertools
import warnings

import numpy as np
import pytest
from PIL import Image

from aggravation_agents import cross_play, evaluate, payoffs, train
from aggravation_agents.seeds import Purpose, derive_seed
from aggravation_env import Coalition, InputError, Rules, play_games
from support import TABLES, tiny

PAIR = ["racer", "furthest"]
TEAMS = Rules(teams=2, marbles=2)


def seat_rates(names, rules, games, seed):
    """From games in which everyone keeps its seat."""
    with warnings.catch_warnings(action="ignore"):
        winners = play_games(names, rules, games, seed).winner
    return np.bincount(winners, minlength=rules.sides)[np.arange(rules.players) % rules.sides] / games


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("table", TABLES, ids=str)
def test_each_line_up_has_the_rates_of_its_own_games_and_of_its_true_turns(table):
    rules, dice = Rules(**table, marbles=2), derive_seed(0, Purpose.EVALUATION)
    gaps, seats = np.diff([*rules.seats, rules.arms]), range(rules.players)
    shifts = [shift for shift in seats if (np.roll(gaps, shift) == gaps).all()]
    found, kinds = payoffs(PAIR, rules, 60, luck=None), set()
    assert found.rates.shape == (2,) * rules.players + (rules.players,)
    for line_up in itertools.product(range(2), repeat=rules.players):
        turns = {tuple(np.roll(line_up, shift)) for shift in shifts}
        deals = range(dice, dice + 60 // len(turns))
        played = {turn: seat_rates([PAIR[one] for one in turn], rules, len(deals), deals) for turn in turns}
        expected = np.mean([np.roll(played[tuple(np.roll(line_up, shift))], -shift) for shift in shifts], axis=0)
        assert found.rates[line_up] == pytest.approx(expected), line_up
        if np.ptp(found.intervals[line_up][0]):
            kinds.add(min(turns))
    assert (found.line_ups, found.played) == (2**rules.players, len(kinds))


def test_uneven_seats_keep_their_own_rates():
    table = payoffs(["expert"], Rules(players=3, arms=4), 6000)
    assert table.intervals[0, 0, 0, 0, 0] > 1 / 3 > table.intervals[0, 0, 0, 1, 1]


def test_the_rates_add_up_and_their_intervals_hold():
    rules, players = Rules(players=3, arms=4, marbles=1), ["racer", "random"]
    truth = payoffs(players, rules, 20_000, seed=1000).rates
    tables = [payoffs(players, rules, 150, seed) for seed in range(60)]
    rates, (low, high) = np.array([one.rates for one in tables]), np.moveaxis([one.intervals for one in tables], -1, 0)
    assert rates.sum(axis=-1) == pytest.approx(1) and (low <= rates).all() and (rates <= high).all()
    assert 0.935 <= np.mean((low <= truth) & (truth <= high)) <= 0.98
    assert (high - low).mean() < 0.7 * np.ptp(payoffs(players, rules, 150, luck=None).intervals, axis=-1).mean()


def test_the_table_goes_into_alpha_rank():
    alpharank = pytest.importorskip("open_spiel.python.egt.alpharank")
    table = payoffs(["random", "expert", "furthest"], Rules(players=3, marbles=3), 300)
    _, _, shares, _, _ = alpharank.compute(np.moveaxis(table.rates, -1, 0), alpha=10)
    assert shares.reshape(3, 3, 3)[1, 1, 1] > 0.99


def test_the_command_says_how_many_line_ups_there_are(cli):
    command = "payoffs", *PAIR, "--marbles=1", "--games=8"
    outcome = cli(*command, "--json", "--threads=1")
    assert "16 line-ups, of which 4 are played" in outcome.err
    assert outcome.json()["rates"] == payoffs(PAIR, Rules(marbles=1), 8).rates.tolist()
    assert "furthest+racer+racer+racer" in cli(*command, "--plot=pictures/table.png").out
    assert Image.open("pictures/table.png").width > 400
    assert cli("payoffs", *PAIR, "expert", "hunter", "random", "--players=6").refused("15,625 line-ups", "at most 4")


@pytest.mark.parametrize(
    "rules", [TEAMS, Rules(players=6, teams=2, marbles=1), Rules(players=6, teams=3, marbles=1)], ids=repr
)
def test_cross_play_has_each_team(rules):
    players = ["expert", "furthest", "random"]
    result = cross_play(players, "racer", rules, 120, 7)
    assert len(result.matches) == (9 if rules.players // rules.teams == 3 else 6)
    for match in result.matches:
        partner = match.opponents[rules.sides - 1]
        assert match == evaluate(
            match.player, "racer" if partner == match.player else match.opponents, rules, 120, match.seed
        )
        assert match.opponents == tuple(([partner, *["racer"] * (rules.sides - 1)] * 3)[1 : rules.players])
        assert result.rates[players.index(match.player), players.index(partner)] == match.adjusted_win_rate
    assert len({match.seed for match in result.matches}) == len(result.matches)
    assert (result.rates == result.rates.T).all() == (len(result.matches) == 6)
    own, others = np.diag(result.rates).mean(), result.rates[~np.eye(3, dtype=bool)].mean()
    assert (result.with_itself, result.with_stranger, result.gap) == pytest.approx((own, others, own - others))
    assert not result.over_seeds


def test_cross_play_of_a_sweep_is_over_its_seeds(cli):
    for seed in range(3):
        train(tiny(seed=seed, rules=TEAMS, steps=1), out=f"sweep/seed-{seed}")
    result = cli("cross-play", "sweep", "--games=400", "--json").json()
    assert result["over_seeds"] and result["players"] == [f"sweep/seed-{seed}" for seed in range(3)]
    assert cli("payoffs", "sweep", "--games=1", "--json").json()["players"] == result["players"]
    margin = 4.303 * np.diag(result["rates"]).std(ddof=1) / 3**0.5
    assert result["with_itself_interval"][1] == pytest.approx(result["with_itself"] + margin, abs=1e-3)
    assert "only the dice" in cli("cross-play", "sweep/seed-0", "sweep/seed-1", "--games=4", "--plot=pairs.png").out
    assert Image.open("pairs.png").width > 400


@pytest.mark.parametrize(
    ("work", "words"),
    [
        (lambda: cross_play(PAIR), "has no partners"),
        (lambda: cross_play(["racer"], rules=TEAMS), "number of partners"),
        (lambda: cross_play(["racer", "racer"], rules=TEAMS), "given twice"),
        (lambda: cross_play(PAIR, ["racer"] * 3, TEAMS), "one opponent for all other teams"),
        (lambda: cross_play([Coalition("race")], rules=TEAMS), "plays as a coalition"),
        (lambda: payoffs(["racer", Coalition("race")]), "plays as a coalition"),
        (lambda: payoffs([]), "empty"),
    ],
)
def test_bad_tables_are_refused(work, words):
    with pytest.raises(InputError, match=words):
        work()
