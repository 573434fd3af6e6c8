"""Both pages in a real Chromium, and the real server that `aggravation play --web` starts."""

import http.client
import json
import os
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from aggravation_agents.viewer.analysis import analyse, judge_for
from aggravation_agents.viewer.pages import replay_page
from aggravation_env import Rules, read_record
from support import command, recorded_game

pytestmark = pytest.mark.xdist_group("browser")
NAME = "<img src=x onerror=alert(1)>"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture
def page():
    browsers = [os.environ.get("CHROMIUM"), *map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))]
    executable = next(filter(None, browsers), None)
    if not executable and not os.environ.get("CI"):
        pytest.skip("Install Chromium, or set CHROMIUM to its path.")
    with sync_playwright() as playwright:
        page, problems = playwright.chromium.launch(executable_path=executable, args=QUIET).new_page(), []
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: problems.append(dialog.message))
        yield page
    assert not problems


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("play")
    arguments = [
        "play",
        "--web",
        "--port",
        0,
        "--players",
        2,
        "--opponents",
        "champion",
        "--seed",
        1,
        "--record",
        folder,
    ]
    process = subprocess.Popen(command(*arguments), stdout=subprocess.PIPE, text=True)
    yield int(re.search(r"127\.0\.0\.1:(\d+)", process.stdout.readline())[1]), folder
    process.terminate()
    process.wait()


def ask(port, path, body=None, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    text = body if body is None or isinstance(body, str) else json.dumps(body)
    connection.request("GET" if body is None else "POST", path, text, {"Content-Type": "application/json", **headers})
    response = connection.getresponse()
    return response.status, response.read()


def test_bad_requests_are_refused_and_change_nothing(server):
    port = server[0]
    before = ask(port, "/state")
    state = json.loads(before[1])
    good = {"token": state["token"], "action": state["moves"][0]["action"]}
    refusals = [
        (403, "/state", None, {"Host": f"example.test:{port}"}),
        (403, "/move", good, {"Origin": "http://example.test"}),
        (403, "/move", good, {"Origin": "http://127.0.0.1:1"}),
        (415, "/move", good, {"Content-Type": "text/plain"}),
        (409, "/move", {**good, "token": "old"}, {}),
        (409, "/new", {"token": "old"}, {}),
        (413, "/move", {**good, "token": "x" * 2000}, {}),
        (400, "/new", {"token": state["token"], "opponents": "os:getcwd"}, {}),
        (400, "/move", "[" * 500, {}),
        (404, "/static/play.js", None, {}),
        *((400, "/move", {**good, "action": action}, {}) for action in (19, -1, False, 0.0, "0", None, [0])),
    ]
    for status, path, body, headers in refusals:
        assert ask(port, path, body, **headers)[0] == status, (path, body, headers)
    assert ask(port, "/state") == before
    assert [ask(port, "/move", good)[0] for _ in range(2)] == [200, 409]


def test_a_whole_game_by_clicks(page, server):
    port, folder = server
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"http://127.0.0.1:{port}/")
    ready = page.locator("#moves button, #review:visible").first
    ready.wait_for()
    page.keyboard.press("h")
    expect(page.locator("#moves .best")).to_contain_text("% to win")
    page.keyboard.press("1")  # this one is animated
    page.wait_for_function("() => document.getAnimations().length > 0")
    ready.wait_for()
    log = page.inner_text("#log")
    page.reload()
    ready.wait_for()
    assert page.inner_text("#log") == log != ""
    page.select_option("#pace", "0")
    while not page.is_visible("#review"):
        page.locator(".ring.source").last.click()
        page.locator(".ring.target").last.click()
        ready.wait_for()
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 360
    winners = read_record(next(folder.glob("game-*.txt"))).final_position().winners
    assert page.inner_text("#status") == f"Player {winners[0]} wins."
    page.click("#review")
    expect(page.locator("#totals tr")).to_have_count(2)
    page.go_back()
    page.click("#new")
    expect(page.locator("#status")).to_contain_text("You are player 0", timeout=30_000)


def test_a_replay_is_stepped_to_its_end(page, tmp_path):
    record = recorded_game(Rules(), names=[NAME, "</script><script>alert(2)</script>", "c", "d"])
    (tmp_path / "game.html").write_text(replay_page(record, analyse(record, judge_for(record.rules))), encoding="utf-8")
    requests, count = [], len(record.turns)
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto((tmp_path / "game.html").as_uri())
    page.keyboard.press("m")
    expect(page.locator("#comment .mistake")).to_contain_text("Best was")
    page.locator("#slider").fill("7")
    assert page.inner_text("#counter") == f"7 / {count}"
    page.keyboard.press("Home")
    for _ in range(count):
        page.keyboard.press("ArrowRight")
    assert page.inner_text("#counter") == f"{count} / {count}"
    assert "wins." in page.inner_text("#comment")
    assert all(name in page.inner_text("#totals") for name in record.players)
    assert page.locator("#graph polyline").count() == 8
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 360
    assert len(requests) == 1
