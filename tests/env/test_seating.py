"""Opponents in some seats of a batch."""

import gymnasium
import numpy as np
import pytest

from aggravation_env import PASS, GameBatch, InputError, OpponentPool, Rules, Seating, make_player
from support import V1, first_legal, same


def step(batch, seating):
    actions, mine = seating.act(), seating.yours[np.arange(len(batch)), batch.player]
    assert (actions[mine] == PASS).all()
    return batch.step(np.where(mine, first_legal(batch.action_masks()), actions))


def test_one_seat_plays_the_games_of_the_gymnasium_environment():
    rules, opponents = Rules(players=3, marbles=2), [OpponentPool(["racer", "hunter"]), "race"]
    batch, winners = GameBatch(rules, 48, seed=0), np.full(48, -1)
    seating = Seating(batch, opponents)
    envs = gymnasium.make_vec(V1, 48, rules=rules, opponents=opponents)
    assert same(seating.yours, envs.reset(seed=0)[1]["seat"][:, None] == np.arange(3))
    expected = winners.copy()
    while (winners < 0).any():
        winners = np.where(winners < 0, step(batch, seating), winners)
    while (expected < 0).any():
        _, _, ended, _, info = envs.step(first_legal(envs.action_masks()))
        expected = np.where(ended & (expected < 0), info["winners"].argmax(axis=1), expected)
    assert same(winners, expected)


def test_none_is_another_seat_of_yours():
    batch = GameBatch(Rules(), 4000, seed=0)
    assert Seating(batch, None).yours.all()
    yours = Seating(batch, ["expert", None, "expert"]).yours
    assert set(map(tuple, yours.tolist())) == {(True, False, True, False), (False, True, False, True)}
    assert Seating(batch, OpponentPool([None, "expert"], [3, 1])).yours.mean() == pytest.approx(3.25 / 4, abs=0.01)


def test_every_roll_is_answered_by_the_mover_of_that_seat():
    batch = GameBatch(Rules(players=3), 300, seed=0, skip_passes=False)
    for _ in range(150):
        batch.step(batch.random_actions())
    seating, rolled = Seating(batch, ["furthest", "champion"]), batch.states.with_every_roll()
    offset = (rolled.player - seating.yours.argmax(axis=1).repeat(6)) % 3
    answers = [make_player(name, batch.rules).act(rolled) for name in ("furthest", "champion")]
    assert same(seating.act(every_roll=True), np.choose(offset, [PASS, *answers]))


def test_the_batch_saves_all_that_the_opponents_need():
    first, second = GameBatch(size=32, seed=0), GameBatch(size=32, seed=1)
    seatings = [Seating(batch, OpponentPool(["random", "racer", None])) for batch in (first, second)]
    for number in range(200):
        if number == 100:
            second.load_state_dict(first.state_dict())
        step(first, seatings[0]), step(second, seatings[1])
    assert first.states == second.states


def test_what_does_not_fit_is_refused():
    with pytest.raises(InputError, match="do not fill the 3 other seats"):
        Seating(GameBatch(size=1), [None, "expert"])
    with pytest.raises(InputError, match="must be a GameBatch"):
        Seating(Rules(), None)
    with pytest.raises(InputError, match="needs a Seating"):
        gymnasium.make(V1, opponents=OpponentPool([None, "expert"]))
