"""The routes of `aggravation play --web`."""

import json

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
    address = "/games/" + first.play([0] * 10)["games"][0]["id"]
    paths = [address, f"{address}.txt", f"{address}.html"]
    answers = [first.ask(path) for path in paths]
    first.stop()
    later = serve("--players 3 --opponents expert")
    assert [later.ask(path) for path in paths] == answers
    assert {status for status, _ in answers} == {200}
