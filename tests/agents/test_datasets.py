"""Data sets for offline RL, read back with Minari itself."""

import re
import tracemalloc

import h5py
import minari
import numpy as np
import pytest

from aggravation_agents import write_dataset
from aggravation_env import Coalition, InputError, OpponentPool, PlayerError, Rules, load_player, make_player, text
from support import DATA, GRID, FirstMove, files_in, python, run_example

TWO = Rules(players=2)
ID = "tests/games-v0"


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    return tmp_path / "minari"


def replayed(dataset, **options):
    """Plays each episode again in the recovered environment, and yields each step's game, action and `random_move`."""
    env = dataset.recover_environment(**options)
    for episode, about in zip(dataset, dataset.storage.get_episode_metadata(range(len(dataset))), strict=True):
        observation, info = env.reset(seed=int(about["seed"]))
        for step in range(len(episode) + 1):
            assert np.array_equal(observation, episode.observations[step])
            assert np.array_equal(info["action_mask"], episode.infos["action_mask"][step])
            assert info["seat"] == episode.infos["seat"][step]
            if step < len(episode):
                yield env.unwrapped.game, episode.actions[step], episode.infos["random_move"][step]
                observation, *outcome, info = env.step(episode.actions[step])
                assert outcome == [episode.rewards[step], episode.terminations[step], episode.truncations[step]]
                assert not info["illegal_action"]
        assert outcome[1] or outcome[2]


@pytest.mark.parametrize(
    ("rules", "games", "options"),
    [
        (Rules(2, marbles=1), 300, {"observation": "holes"}),  # some are lost before the first move
        (Rules(teams=2, safe_stars=True), 4, {"opponents": ["random", Coalition("race"), OpponentPool(["hunter"])]}),
        (Rules(3), 4, {"skip_forced": True, "max_cycles": 30, "reward": "support:hits", "observation": "board"}),
        (TWO, 3, {"observation": "support:GRID"}),
    ],
)
def test_each_episode_is_a_whole_game_of_the_player_in_the_recovered_environment(rules, games, options):
    dataset, racer = write_dataset(ID, "racer", rules, games, **options), make_player("racer", rules)
    steps = list(replayed(dataset))
    assert (dataset.total_episodes, dataset.total_steps) == (games, len(steps))
    assert all(game.winners or racer.choose(game).action == action for game, action, _ in steps)
    assert steps[0][0].rules == rules and not any(at_random for *_, at_random in steps)
    seeds = {about["seed"] for about in dataset.storage.get_episode_metadata(range(games))}
    assert len(seeds) == games


def test_a_stored_data_set_plays_again_in_its_environment():
    dataset = minari.MinariDataset(DATA / "formats/dataset/data")
    assert len(list(replayed(dataset))) == dataset.total_steps > 5


def test_the_command_records_what_it_was_given(cli):
    words = "--games 40 --players 2 --no-shortcuts --opponents hunter --observation holes --random-share 0.25 --seed 7"
    printed = cli("dataset", ID, "expert", *words.split(), "--skip-forced").out
    dataset, rules = minari.load_dataset(ID), Rules(2, shortcuts=False)
    env, about = dataset.recover_environment().unwrapped, dataset.storage.metadata["aggravation"]
    assert (env.rules, env.opponents, dataset.env_spec.kwargs["observation"]) == (rules, "hunter", "holes")
    assert (about["player"]["name"], about["random_share"], about["seed"]) == ("expert", 0.25, 7)
    assert about["win_rate"] == np.mean([episode.rewards[-1] > 0 for episode in dataset])
    assert f"It won {about['win_rate']:.1%} (" in printed and list(minari.list_local_datasets()) == [ID]
    expert, steps = make_player("expert", rules), list(replayed(dataset))
    choices = [(expert.choose(game).action == action, mark) for game, action, mark in steps if game.legal_moves()[1:]]
    agrees, at_random = np.transpose(choices)
    assert len(steps) <= len(choices) + 40 and at_random.mean() == pytest.approx(0.25, abs=0.03)
    assert agrees[~at_random].all() and 0.25 < agrees[at_random].mean() < 0.55


def test_the_seed_fixes_the_games():
    def actions(name, seed):
        return [one.actions.tolist() for one in write_dataset(name, "random", TWO, 3, seed, random_share=0.5)]

    first, other = actions("a-v0", 0), actions("c-v0", 1)
    assert first == actions("b-v0", 0) and not any(game in first for game in other)


def test_a_run_as_the_opponent_is_recovered_elsewhere_without_importing_us(cli, tiny_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tiny_run.parent)
    assert cli("dataset", ID, "expert", "--games", 2, "--opponents", tiny_run.name).code == 0
    code = f"import minari; print(minari.load_dataset({ID!r}).recover_environment().reset()[0].shape)"
    assert python(code, cwd=tmp_path) == f"{minari.load_dataset(ID).observation_space.shape}\n"


def test_a_function_is_shown_what_is_recorded_unless_it_is_told_another(cli, write_module):
    write_module("mine", "sizes = set()\ndef play(seen, masks):\n    sizes.add(seen.shape[1])\n    return masks * 1.0")
    words = "mine:play", "--games", 1, "--observation", "board"
    assert cli("dataset", "a-v0", *words).code == 0
    sizes = __import__("mine").sizes
    assert sizes == {255}
    assert cli("dataset", "b-v0", *words, "--player-observation", "moves").code == 0
    assert sizes == {255, 583} and minari.load_dataset("b-v0").observation_space.shape == (255,)


def test_a_language_models_unreadable_replies_are_recorded():
    dataset = write_dataset(ID, text.TextPlayer(lambda prompts: [""] * len(prompts)), TWO, 2)
    choices = sum((episode.infos["action_mask"][:-1].sum(axis=1) > 1).sum() for episode in dataset)
    assert dataset.storage.metadata["aggravation"]["player"]["replies"]["unreadable"] == choices > 0


def test_so_are_an_opponents_who_is_asked_only_in_the_recorded_games(cli, write_module):
    write_module("models", "from aggravation_env import text\nmute = text.TextPlayer(lambda asked: [''] * len(asked))")
    printed = cli("dataset", ID, "expert", "--players", 2, "--games", 3, "--opponents", "models:mute").out
    dataset = minari.load_dataset(ID)
    count = dataset.storage.metadata["aggravation"]["opponents"][0]["replies"]["count"]
    assert f"Note on models:mute: {count} of {count} replies" in printed
    opponent = load_player("models:mute", TWO)
    assert list(replayed(dataset, opponents=opponent)) and opponent.replies == count


def test_it_never_overwrites(cli, root):
    write_dataset(ID, "expert", TWO, 2)
    before = files_in(root)
    assert cli("dataset", ID, "random", "--games", 2).refused("already exists")
    assert cli("dataset", f"{ID}/inside-v0", "random").refused("cannot hold others")
    assert files_in(root) == before


def test_a_data_set_is_whole_or_absent(root):
    class Tired(FirstMove):
        def choose(self, game):
            if any(root.rglob("*.hdf5")) and next(root.rglob("*.hdf5")).stat().st_size > 100_000:
                assert not minari.list_local_datasets()
                with pytest.raises(InputError, match="in use"):
                    write_dataset(ID, "expert", TWO, 1)
                raise RuntimeError("half way")
            return super().choose(game)

    with pytest.raises(PlayerError, match="half way"):
        write_dataset(ID, Tired(), Rules(2, marbles=1), 200)
    assert not files_in(root)
    (killed := root / "tests/.games-v0.unfinished/games-v0/data").mkdir(parents=True)
    (killed / "metadata.json").write_text("{")
    assert len(write_dataset(ID, "expert", TWO, 2)) == 2 and not killed.exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("games expert", "NAME-v0"),
        ("../games-v0 expert", "NAME-v0"),
        ("games-v00 expert", "NAME-v0"),
        ("mine/data/games-v0 expert", "another name"),
        ("games-v0 expert --player-observation board", "(--player-observation) cannot apply"),
        ("games-v0 expert --random-share 10", "from 0 to 1"),
        ("games-v0 expert --opponents random,expert", "one table"),
        ("games-v0 expert --opponents random+expert", "do not fill"),
        ("games-v0 expert --observation bord", "Did you mean 'board'"),
        ("games-v0 expert --games 0", "games must be"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(cli, root, words, message):
    assert cli("dataset", *words.split()).refused(message) and not files_in(root)


@pytest.mark.parametrize("code", [{"opponents": FirstMove()}, {"observation": GRID}, {"reward": np.add}])
def test_what_could_not_be_recovered_is_refused(code):
    with pytest.raises(InputError, match="module:name"):
        write_dataset(ID, "expert", TWO, 1, **code)


def test_memory_does_not_grow_with_the_games(root):
    peaks = []
    for number, games in enumerate([1, 128, 512]):  # the first only warms up
        tracemalloc.start()
        write_dataset(f"games-v{number}", "expert", Rules(2, marbles=2), games, max_cycles=20)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]
    with h5py.File(root / "games-v1/data/main_data.hdf5") as file:  # with an index, so the time for each is flat too
        assert list(file["/"]) == [f"episode_{number}" for number in range(128)]


def test_a_clone_of_expert_beats_random():
    write_dataset(ID, "expert", TWO, 200, random_share=0.1)
    printed, _ = run_example("clone_from_dataset", ID)
    assert float(re.search(r"Against random: .* \(([\d.]+)% to", printed)[1]) > 75
