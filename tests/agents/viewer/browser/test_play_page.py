"""Playing in Chromium."""

import math

import pytest
from playwright.sync_api import expect

from aggravation_env import read_record
from support import SHORT_GAME

pytestmark = pytest.mark.xdist_group("play page")
PHONE = {"width": 390, "height": 844}


def wait_until_ready(page):
    page.wait_for_selector("#new[aria-disabled=false]")


def open_game(page, server, pace="Instant"):
    page.goto(server.url)
    page.select_option("#pace", label=pace)
    wait_until_ready(page)


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_the_log_is_whole_and_sets_off_what_is_new(page, serve, require_accessible):
    server = serve("--players 6 --opponents expert --seed 1")
    open_game(page, server)
    assert page.locator("#log .divider").count() == 0
    assert page.locator("#log li > span, #log details div").count() == 15
    assert page.inner_text("#log summary") == "4 rolls could not be used. Your 2: leaving Base takes a 1 or a 6."
    assert page.locator("#board .guides text").all_text_contents() == ["Start", "Base", "Home"]
    assert "clockwise" in page.inner_text("#intro")
    expect(page.locator("#rules")).to_contain_text("A 1 or a 6 puts one on Start")
    require_accessible()
    rolls = len(server.play([0] * 14)["frames"]) - 1
    open_game(page, server)
    assert page.locator("#log li > span, #log details div").count() == rolls
    hidden_above, hidden_below = page.eval_on_selector(
        "#log", "log => [log.scrollTop, log.scrollHeight - log.scrollTop - log.clientHeight]"
    )
    assert (hidden_above > 500, hidden_below < 2) == (True, True)
    assert page.inner_text("#log li:has(+ .divider) span").startswith("You roll")
    page.locator("#log li:has(+ .divider)").hover()
    assert page.locator(".arrow").count() == 0  # that move belongs to an earlier position
    assert page.locator("#log .new").count() == page.locator("#log .divider ~ li").count()


def test_a_hit_on_you_stays_in_sight_until_you_move(page, serve, require_accessible):
    server = serve("--players 4 --teams 2 --seed 2")
    server.play([0] * 8)
    open_game(page, server, "Brisk")
    expect(page.locator("#teams")).to_have_text("Teams: you and Green against Orange and Yellow.")
    page.keyboard.press("1")
    page.wait_for_function("() => document.getAnimations().some((animation) => animation.effect.target.closest('svg'))")
    page.select_option("#pace", label="Instant")
    wait_until_ready(page)
    expect(page.locator("#notices")).to_have_text("Orange hit your marble and sent it back to Base.")
    expect(page.locator("#log .new.hit-on-you")).to_contain_text("hits you")
    expect(page.locator("#board .hit")).to_have_count(1)
    require_accessible()
    page.keyboard.press("1")
    wait_until_ready(page)
    assert (page.inner_text("#notices"), page.locator("#board .hit").count()) == ("", 0)


def test_moving_for_a_partner_is_said(page, serve):
    server = serve("--players 4 --teams 2 --marbles 1 --opponents random --seed 4")
    server.play([-1] * 6)
    open_game(page, server)
    expect(page.locator("#notices")).to_have_text("All your marbles are Home, so you now move Green's marbles.")
    expect(page.locator("#status")).to_contain_text("for Green")


def test_many_moves_each_have_a_key_and_show_on_the_board(page, serve, require_accessible):
    server = serve("--players 2 --arms 6 --opponents expert --seed 2906")
    moves = server.play([0, 0, 0, 0, 4, 0, 0, 0, 2, 1, 0])["moves"]
    open_game(page, server)
    buttons, arrow = page.locator("#moves button"), page.locator(".preview .arrow")
    assert page.locator("#moves kbd").all_inner_texts() == list("123456789A")
    buttons.nth(3).hover()
    expect(arrow).to_have_attribute("data-action", str(moves[3]["action"]))
    buttons.nth(7).focus()
    expect(arrow).to_have_attribute("data-action", str(moves[7]["action"]))
    expect(page.locator("#board .holes")).to_be_hidden()
    assert moves[7]["holes"] not in buttons.nth(7).inner_text()
    page.keyboard.press("n")
    expect(page.locator("#board .holes text:visible")).to_have_text([str(hole) for hole in range(1, 89)])
    assert moves[7]["holes"] in buttons.nth(7).inner_text()
    page.keyboard.press("h")
    expect(page.locator("#moves .best")).to_contain_text("% chance to win")
    require_accessible()
    before = len(server.state()["frames"]) - 1
    page.keyboard.press("a")
    wait_until_ready(page)
    assert server.state()["frames"][before]["move"]["action"] == moves[9]["action"]
    expect(buttons.first).to_be_focused()
    page.reload()
    expect(page.locator("#pace")).to_have_value("0")
    expect(page.locator("#numbers")).to_be_checked()


def test_repeated_input_plays_one_move(page, serve):
    server = serve(SHORT_GAME)
    open_game(page, server)
    page.mouse.move(*centre(page.locator("#moves button").first))
    for count in (1, 2):  # a slow double click
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        wait_until_ready(page)
    assert server.moves_made() == 1
    for made, key in enumerate(("1", "Enter"), start=2):
        for _ in range(3):  # held down, so that it repeats
            page.keyboard.down(key)
            wait_until_ready(page)
        page.keyboard.up(key)
        assert server.moves_made() == made
    # A key that is pressed anew just as the next roll appears.
    page.evaluate("""() => new MutationObserver(() => document.dispatchEvent(new KeyboardEvent("keydown", {key: "1"})))
        .observe(document.getElementById("moves"), {childList: true})""")
    page.keyboard.press("1")
    wait_until_ready(page)
    assert server.moves_made() == 4


@pytest.mark.usefixtures("failing_requests")
def test_the_result_outlasts_a_double_click_and_a_new_game(page, serve, tmp_path, require_accessible):
    server = serve(SHORT_GAME)
    server.play([0] * 9)
    open_game(page, server)
    page.locator("#moves button").first.dblclick(delay=60)
    wait_until_ready(page)
    page.keyboard.press("Enter")
    expect(page.locator("#status")).to_have_text("Orange wins.")
    assert (page.url, len(list((tmp_path / "games").iterdir()))) == (server.url, 1)
    assert "Choose a move" not in page.inner_text("main")
    require_accessible()
    page.click("#review")
    expect(page.locator("#result")).to_contain_text("Orange wins.")
    require_accessible()
    address = page.url.partition("#")[0]
    for link, name in (("Save record", "saved.txt"), ("Save review", "saved.html")):
        with page.expect_download() as download:
            page.get_by_role("link", name=link).click()
        download.value.save_as(tmp_path / name)
    assert read_record(tmp_path / "saved.txt").final_position().winners == (1,)
    page.get_by_role("link", name="Back to play").click()
    wait_until_ready(page)
    review = page.context.browser.new_page()
    review.goto(f"{server.url}review")
    page.click("#again")
    expect(page.locator("#status")).to_contain_text("Choose a move")
    assert page.locator("#log li > span, #log details div").count() == len(server.state()["frames"]) - 1
    review.reload()
    expect(review.locator("#result")).to_contain_text("Orange wins.")
    review.close()
    page.locator("#games li", has_text="2 players, with expert. Orange wins.").get_by_role("link").click()
    page.reload()
    expect(page.locator("#result")).to_contain_text("Orange wins.")
    assert page.url.partition("#")[0] == address
    page.goto(f"{server.url}games/none")
    expect(page.get_by_role("link")).to_have_text("Back to play")
    server.stop()
    page.goto((tmp_path / "saved.html").as_uri())
    expect(page.locator("#result")).to_contain_text("Orange wins.")
    assert page.get_by_role("link").count() == 0


def test_a_whole_game_by_taps_on_a_phone(page, serve):
    server = serve("--players 6 --marbles 1 --seat 5 --opponents random --seed 3")
    page.set_viewport_size(PHONE)
    open_game(page, server)
    assert min(reach.bounding_box()["width"] for reach in page.locator(".reach").all()) >= 43.9
    expect(page.locator(".ring.source .casing")).to_have_css("stroke", "rgb(255, 255, 255)")  # round a black marble
    taps = 0
    while page.is_hidden("#review"):
        assert page.locator(".ring.target").count() == 0
        page.mouse.click(*centre(page.locator(".ring.source")))
        (x0, y0), (x, y) = centre(page.locator(".ring.source")), centre(page.locator(".ring.target").last)
        if page.locator(".ring.target").count() == 1:  # a finger misses by 18 pixels, away from the marble
            x, y = (end + 18 * (end - start) / math.hypot(x - x0, y - y0) for start, end in ((x0, x), (y0, y)))
        page.mouse.move(x, y)
        page.mouse.down(click_count=2)  # as a phone counts two quick taps that are close together
        page.mouse.up(click_count=2)
        wait_until_ready(page)
        taps += 1
        assert server.moves_made() == taps
    assert page.evaluate("() => document.documentElement.scrollWidth") <= PHONE["width"]


def test_the_board_stays_in_view_on_a_phone(page, serve):
    server = serve("--players 2 --arms 6 --opponents expert --seed 2906")
    server.play([0, 0, 0, 0, 4, 0, 0, 0, 2, 1, 0])
    page.set_viewport_size({"width": 375, "height": 667})
    open_game(page, server, "Brisk")
    page.locator("#moves button").last.click()
    for _ in range(2):  # while the others move, and at the next roll
        board, status = (page.locator(selector).bounding_box() for selector in ("#board", "#status"))
        assert -1 <= board["y"] < board["y"] + board["height"] <= status["y"] + 1 < 600
        wait_until_ready(page)


@pytest.mark.usefixtures("failing_requests")
@pytest.mark.parametrize("mishap", ["the answer is lost", "it is sent twice", "another window moved"])
def test_a_move_is_not_denied_once_it_is_made(page, serve, mishap):
    server = serve("--players 2 --arms 6 --opponents expert --seed 2906")
    server.play([0, 0, 0, 0, 4, 0, 0, 0, 2, 1, 0])
    open_game(page, server)

    def interfere(route):
        server.play([mishap == "another window moved"])
        route.abort() if mishap == "the answer is lost" else route.continue_()

    page.route("**/move", interfere)
    page.keyboard.press("1")
    wait_until_ready(page)
    said = "This game went on in another window. Here is how it stands now." * (mishap == "another window moved")
    assert (page.inner_text("#error"), server.moves_made()) == (said, 12)
    assert page.inner_text("#status") == server.state()["log"]["prompt"]


@pytest.mark.usefixtures("failing_requests")
@pytest.mark.parametrize("key", ["1", "h"])
def test_a_window_that_was_left_behind_says_so(page, serve, key):
    server = serve(SHORT_GAME)
    open_game(page, server)
    server.play([0] * 3)  # the first is the very move that this window makes
    page.keyboard.press(key)
    expect(page.locator("#error")).to_contain_text("This game went on in another window")
    wait_until_ready(page)
    assert (page.inner_text("#status"), server.moves_made()) == (server.state()["log"]["prompt"], 3)


def test_an_earlier_game_is_taken_up_under_a_later_server(page, serve, tmp_path, require_accessible):
    first = serve("--players 2 --seat 1 --opponents racer --seed 1")
    left = first.play([0] * 6)
    first.stop()
    server = serve("--players 3 --opponents expert --seed 1")
    open_game(page, server)
    expect(page.locator("#games p")).to_contain_text("2 players, with racer. Unfinished after 6 moves of yours.")
    require_accessible()
    page.get_by_role("button", name="Go on with it").click()
    expect(page.locator("#names tr")).to_have_count(2)
    wait_until_ready(page)
    page.keyboard.press("1")
    wait_until_ready(page)
    record, before = read_record(tmp_path / "games" / f"{left['game']}.txt"), len(left["frames"]) - 1
    assert (record.players, server.moves_made(), page.inner_text("#error")) == (("racer", "you"), 7, "")
    assert server.state()["frames"][:before] == left["frames"][:before]
    assert len(record.turns) == len(server.state()["frames"]) - 1
    page.click("#new")
    expect(page.locator("#names tr")).to_have_count(3)
    expect(page.locator("#games p")).to_contain_text("after 7 moves")


def test_a_tap_goes_to_the_nearest_ring(page, serve):
    server = serve("--players 2 --arms 6 --opponents expert --seed 2906")
    sources = {move["source"] for move in server.play([0, 0, 0, 0, 4, 0, 0, 0, 2, 1, 0])["moves"]}
    page.set_viewport_size(PHONE)
    open_game(page, server)
    assert page.locator(".ring.target").count() == 0
    for index in range(len(sources)):
        x, y = centre(page.locator(".ring.source").nth(index))
        page.mouse.click(x + 4, y + 4)
        assert centre(page.locator(".ring.chosen")) == pytest.approx((x, y), abs=1)
    assert server.moves_made() == 11


@pytest.mark.usefixtures("failing_requests")
def test_the_page_follows_a_server_that_restarts_with_other_rules(page, serve):
    first = serve("--players 2 --opponents expert --seed 1")
    open_game(page, first)
    first.stop()
    page.keyboard.press("1")
    expect(page.locator("#error")).to_contain_text("may not have reached the server. The server does not answer")
    expect(page.locator("#retry")).to_be_visible()
    later = serve("--players 6 --opponents expert --seed 1", first.port)
    wait_until_ready(page)
    page.keyboard.press("1")
    expect(page.locator("#names tr")).to_have_count(6)
    expect(page.locator("#error")).to_contain_text("restarted")
    wait_until_ready(page)
    page.keyboard.press("1")
    wait_until_ready(page)
    assert later.moves_made() == 1


@pytest.mark.usefixtures("failing_requests")
def test_slow_and_failing_players_are_reported(page, serve, write_module, tmp_path):
    write_module(
        "moody",
        "import os, time\n"
        "class Slow:\n"
        "    def choose(self, game):\n"
        "        while os.path.exists('wait'):\n"
        "            time.sleep(0.02)\n"
        "        assert not os.path.exists('fail')\n"
        "        return game.legal_moves()[0]\n"
        "class Failing:\n"
        "    def values(self, states):\n"
        "        raise RuntimeError('<b>no idea</b>')\n",
    )
    server = serve("--players 2 --seed 1 --opponents moody:Slow --judge moody:Failing")
    server.play([0] * 5)
    open_game(page, server)
    page.click("#hint")
    expect(page.locator("#error")).to_contain_text(
        "There is no hint. moody:Failing raised RuntimeError('<b>no idea</b>')"
    )
    (tmp_path / "wait").touch()
    page.keyboard.press("1")
    expect(page.locator("#status")).to_have_text("Waiting for the other players…")
    (tmp_path / "fail").touch()
    (tmp_path / "wait").unlink()
    expect(page.locator("#error")).to_contain_text("Your move was not made. moody:Slow raised AssertionError")
    expect(page.locator("#status")).to_contain_text("Choose a move")
    assert server.moves_made() == 5
