"""`AggravationText-v1`."""

import warnings

import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env

from aggravation_env import IllegalMoveError, InputError, Rules, text
from support import V1, hits, position_in, same

TEXT = "aggravation_env:AggravationText-v1"


def test_gymnasiums_checker_passes():
    check_env(gymnasium.make(TEXT, players=2, illegal_action="random").unwrapped, skip_render_check=True)


@pytest.mark.parametrize(
    "options",
    [
        {"players": 2, "opponents": "expert", "seat": 1},
        {"rules": Rules(teams=2, marbles=2), "skip_forced": True, "shaping": 0.5, "reward": hits},
        {"players": 6, "max_cycles": 20},
    ],
)
@pytest.mark.parametrize("shuffle", [False, True])
def test_it_plays_the_games_of_the_numeric_environment(options, shuffle):
    env, twin = gymnasium.make(TEXT, shuffle=shuffle, **options), gymnasium.make(V1, **options)
    for seed in range(3):
        (said, info), (_, expected), is_over = env.reset(seed=seed), twin.reset(seed=seed), False
        while not is_over:
            game = twin.unwrapped.game
            assert said == text.prompt(game, shuffle=shuffle) and said in env.observation_space
            assert info["moves"] == expected["action_mask"].sum()
            said, *outcome, info = env.step(f"The last one.\nAnswer: {info['moves']}")
            _, *twins, expected = twin.step(text.listed_moves(game, shuffle=shuffle)[-1].action)
            assert outcome == twins and all(same(info[key], expected[key]) for key in info.keys() - {"moves"})
            is_over = outcome[1] or outcome[2]
        assert said.startswith("The game is over") == outcome[1] and said in env.observation_space
        assert ("win!" in said) == info["is_success"]
    with pytest.raises(RuntimeError, match="reset"):
        env.step("Hm.")


def test_a_reply_that_cannot_be_read_forfeits_and_warns_once():
    env = gymnasium.make(TEXT, players=2)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for reply in ("Hm \u2026", "Answer: 9"):
            env.reset(seed=0)
            assert reply in env.action_space
            said, reward, terminated, _, info = env.step(reply)
            assert (reward, terminated, info["illegal_action"], info["moves"]) == (-1, True, True, 0)
            assert "you lose" in said
    assert ["`Answer: N`" in str(one.message) for one in caught] == [True]


def test_or_it_raises_or_is_replaced():
    strict, lenient = (
        gymnasium.make(TEXT, players=2, opponents="expert", illegal_action=kind) for kind in ("raise", "random")
    )
    before, _ = strict.reset(seed=0)
    with pytest.raises(IllegalMoveError, match="from 1 to 1"):
        strict.step("Answer: 2")
    with pytest.raises(InputError, match="must be text"):
        strict.step(1)
    assert text.prompt(strict.unwrapped.game) == before
    lenient.reset(seed=0)
    said, _, terminated, _, info = lenient.step("Answer: 2")
    assert info["illegal_action"] and not terminated and said == strict.step("1")[0]


def test_a_game_that_is_lost_before_the_first_move_takes_any_reply():
    env = gymnasium.make(TEXT, players=2, marbles=1, seat=0, illegal_action="raise")
    said, info = env.reset(seed=0, options={"position": {"marbles": [[0], [55]], "player": 1, "roll": 1}})
    assert said.startswith("The game is over. Orange wins.") and info["moves"] == 0
    assert env.step("Hm.")[1:3] == (-1, True)


def test_the_options_of_numeric_observations_are_refused():
    for option in ({"observation": "board"}, {"mask_in_observation": True}):
        with pytest.raises(InputError, match="observation"):
            gymnasium.make(TEXT, **option)


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_vector_of_them_shows_the_prompts_of_each_step(mode):
    envs, alone = gymnasium.make_vec(TEXT, 2, mode, players=2), gymnasium.make(TEXT, players=2)
    assert envs.reset(seed=[5, 6])[0][1] == alone.reset(seed=6)[0]
    for _ in range(5):
        prompts = envs.step(("1", "Answer: 1"))[0]
        assert prompts[1] == alone.step("1")[0] and position_in(prompts[0], Rules(2)).legal_moves()
    envs.close()
