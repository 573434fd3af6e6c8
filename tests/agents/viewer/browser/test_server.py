"""The routes of `aggravation play --web`."""

import json
import shlex
import shutil

import pytest

from support import DATA, SHORT_GAME


def test_bad_requests_are_refused_and_change_nothing(serve_apart, tmp_path):
    server = serve_apart("--players 2 --opponents champion --seed 1")
    before, state = server.ask("/state"), server.state()
    good = {"token": state["token"], "action": state["moves"][0]["action"]}
    (tmp_path / "games" / "other.txt").write_text((DATA / "formats" / "record-1.txt").read_text())
    refusals = [
        (403, "/state", None, {"Host": f"example.test:{server.port}"}),
        (403, "/move", good, {"Origin": "http://example.test"}),
        (403, "/move", good, {"Origin": "http://127.0.0.1:1"}),
        (415, "/move", good, {"Content-Type": "text/plain"}),
        (409, "/move", {**good, "token": "old"}, {}),
        (409, "/new", {"token": "old"}, {}),
        (413, "/move", {**good, "token": "x" * 2000}, {}),
        (400, "/new", {"token": state["token"], "opponents": "os:getcwd"}, {}),
        (400, "/move", "[" * 500, {}),
        (404, "/static/play.js", None, {}),
        (409, "/resume", {"token": "old", "game": state["game"]}, {}),
        *((404, "/resume", {"token": state["token"], "game": game}, {}) for game in ("other", "../games/other", [])),
        *((404, f"/games/{name}", None, {}) for name in ("other", "other.txt", "game-20200101-000000-abcdef", "%00")),
        *((400, "/move", {**good, "action": action}, {}) for action in (19, -1, False, 0.0, "0", None, [0])),
    ]
    for status, path, body, headers in refusals:
        assert server.ask(path, body, **headers)[0] == status, (path, body, headers)
    assert server.ask("/state") == before
    assert [server.ask("/move", good)[0] for _ in range(2)] == [200, 409]


def require_kept(released, now):
    """Objects may have gained keys."""
    if isinstance(released, dict):
        for key, value in released.items():
            require_kept(value, now[key])
    elif isinstance(released, list):
        for pair in zip(released, now, strict=True):
            require_kept(*pair)
    else:
        assert now == pytest.approx(released, abs=1e-5)


def test_the_json_of_the_first_release_is_kept(serve, cli, tmp_path):
    released, server = json.loads((DATA / "released-play.json").read_text()), serve(SHORT_GAME)
    require_kept(released["state"], server.play([0] * 5))
    require_kept(released["hint"], json.loads(server.ask("/hint")[1]))
    require_kept(released["last frame"], server.play([0] * 5)["frames"][-1])
    require_kept(released["replay"], cli("replay", *(tmp_path / "games").iterdir(), "--json").json())
    assert server.ask("/review")[0] == 200


def test_a_game_keeps_its_address_under_a_later_server(serve):
    first = serve(SHORT_GAME)
    address = "/games/" + first.play([0] * 10)["game"]
    paths = [address, f"{address}.txt", f"{address}.html"]
    answers = [first.ask(path) for path in paths]
    first.stop()
    later = serve("--players 3 --opponents expert")
    assert [later.ask(path) for path in paths] == answers
    assert {status for status, _ in answers} == {200}


def resume(server, game):
    status, text = server.ask("/resume", {"token": server.state()["token"], "game": game})
    return status, json.loads(text)


def test_only_unfinished_games_go_on_and_a_record_loads_no_code(serve, write_module, tmp_path):
    write_module("bot", "class Bot:\n    def choose(self, game):\n        return game.legal_moves()[0]\n")
    finished = serve(SHORT_GAME).play([0] * 10)["game"]
    unfinished = serve("--players 3 --no-shortcuts --seat 1 --opponents bot:Bot+racer").play([0] * 3)["game"]
    (tmp_path / "games" / "game-20200101-000000-abcdef.txt").write_text("damaged")
    later = serve("--players 3 --no-shortcuts --opponents expert")
    games = {game["id"]: game for game in json.loads(later.ask("/games")[1])["games"]}
    assert games.keys() == {finished, unfinished}
    assert resume(later, finished) == (400, {"error": "That game is not under way."})
    assert resume(later, unfinished) == (400, {"error": games[unfinished]["obstacle"]})
    flags = shlex.split(games[unfinished]["obstacle"].partition("aggravation play --web")[2])
    assert flags[-2:] == ["--record", "games"]
    status, state = resume(serve(" ".join(flags)), unfinished)
    assert (status, state["game"], state["names"]) == (200, unfinished, ["racer", "you", "bot:Bot"])


def test_a_game_goes_on_with_its_opponent_under_another_path(serve, tmp_path):
    shutil.copytree(DATA / "formats" / "run-1", tmp_path / "run")
    game = serve("--opponents run").play([0] * 3)["game"]
    assert resume(serve("--opponents ./run/"), game)[0] == 200
    assert resume(serve("--opponents run/latest.safetensors"), game)[0] == 400


def test_a_record_that_holds_more_than_the_server_knows_is_kept(serve, tmp_path):
    one, other = serve("--players 2 --opponents expert"), serve("--players 2 --opponents expert")
    path = tmp_path / "games" / f"{one.play([0] * 3)['game']}.txt"
    resume(other, path.stem)
    assert other.play([0] * 2)["game"] == path.stem
    further = path.read_text()
    assert (one.play([0])["game"] != path.stem, one.moves_made(), path.read_text()) == (True, 4, further)
    path.write_text(f"{further}# my notes\n")
    assert (resume(one, path.stem)[1]["game"] != path.stem, one.moves_made()) == (True, 5)
    assert path.read_text() == f"{further}# my notes\n"


def test_a_game_that_goes_on_has_fair_dice(serve):
    server = serve("--players 2 --opponents expert --seed 1")
    left, rolls = server.play([0] * 3), set()
    for _ in range(30):
        server.ask("/new", {"token": server.state()["token"]})
        before = server.ask(f"/games/{left['game']}.txt")[1].count(b" rolls ")
        rolls.add(resume(server, left["game"])[1]["frames"][before]["roll"])
    assert rolls == {1, 2, 3, 4, 5, 6}
