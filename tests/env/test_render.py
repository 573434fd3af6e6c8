import collections
import itertools
import math
from unittest import mock
from xml.etree import ElementTree

import gymnasium
import numpy as np
import pytest
from pettingzoo.test import render_test
from PIL import ImageColor

from aggravation_env import Game, Rules, aggravation_v0, draw_image
from aggravation_env.render import COLOURS, WIDTH, geometry_of, view_box
from support import first_legal, random_game

ID = "aggravation_env:Aggravation-v1"


@pytest.mark.parametrize("players", [2, 4, 6])
def test_every_path_steps_between_neighbours(players):
    geometry = geometry_of(Rules(players))
    for player in range(players):
        points = [geometry.point(player, hole) for hole in range(1, geometry.board.center)]
        assert [math.dist(*pair) for pair in itertools.pairwise(points)] == pytest.approx(
            [1] * (len(points) - 1), abs=0.01
        )
    holes = [*geometry.ring, *itertools.chain(*geometry.homes, *geometry.bases), (0, 0)]
    assert min(math.dist(*pair) for pair in itertools.combinations(holes, 2)) > 0.99


@pytest.mark.parametrize("players", [2, 4, 6])
def test_every_marble_is_drawn_where_it_is(players):
    rules = Rules(players)
    left, top, width, _ = view_box(rules)
    for game in itertools.islice(random_game(rules, 0), 0, None, 20):
        frame, marks = np.array(draw_image(game)), collections.Counter(str(game).partition("\n\nplayer 0")[0])
        for player, holes in enumerate(game.marbles):
            assert marks[str(player)] == 4
            for slot, hole in enumerate(holes):
                x, y = geometry_of(rules).point(player, hole, slot)
                pixel = frame[int((y - top) * WIDTH / width), int((x + 0.28 - left) * WIDTH / width)]
                assert np.abs(pixel - np.array(ImageColor.getrgb(COLOURS[player]))).max() < 20


def test_pettingzoos_render_test(monkeypatch):
    monkeypatch.setattr("pygame.time.Clock", mock.Mock)  # a window would wait after each frame
    render_test(aggravation_v0.env)


def test_the_last_move_is_shown():
    env = aggravation_v0.env(players=2, marbles=1, render_mode="ansi")
    env.reset(seed=0, options={"position": {"marbles": [[7], [9]], "player": 0, "roll": 4}})
    assert "+" not in env.render()
    env.step(0)
    assert env.render().count("+") == 4


def test_a_window_shows_the_frame():
    import pygame

    env = gymnasium.make(ID, render_mode="human")
    env.step(first_legal(env.reset(seed=0)[1]["action_mask"]))
    shown = pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1)
    assert np.mean(shown != np.array(draw_image(env.unwrapped.game))) < 0.01
    env.close()
    assert not pygame.display.get_init()


def test_record_video(tmp_path):
    env = gymnasium.wrappers.RecordVideo(gymnasium.make(ID, render_mode="rgb_array"), str(tmp_path / "videos"))
    _, info = env.reset(seed=0)
    for _ in range(8):
        info = env.step(first_legal(info["action_mask"]))[4]
    env.close()
    assert next(tmp_path.rglob("*.mp4")).stat().st_size > 5000


def test_a_game_shows_itself_as_svg():
    root = ElementTree.fromstring(Game(Rules(players=6), 0)._repr_svg_())
    assert len(root.findall("{http://www.w3.org/2000/svg}g")) == 24 + 3
