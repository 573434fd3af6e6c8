"""One pass through both pages in a stock Firefox. Playwright drives only its own build, so Marionette does it."""

import pytest
from marionette_driver import By, Wait
from marionette_driver.marionette import Marionette

from support import SHORT_GAME


@pytest.fixture
def firefox(firefox_path, tmp_path):
    browser = Marionette(bin=firefox_path, headless=True, port=0, workspace=str(tmp_path), gecko_log=str(tmp_path))
    browser.start_session()
    browser.timeout.implicit = 30
    yield browser
    browser.quit(in_app=False, clean=True)
    browser.cleanup()


def test_a_game_and_its_review(firefox, serve):
    def find(selector):
        return firefox.find_element(By.CSS_SELECTOR, selector)

    def wait_for_moves(count):
        Wait(firefox, timeout=30).until(lambda _: server.moves_made() == count)
        find("#new[aria-disabled=false]")

    server = serve(SHORT_GAME)
    server.play([0] * 7)
    firefox.navigate(server.url)
    for ring in ("source", "target"):  # this move is animated
        mouse = firefox.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        mouse.click(element=find(f".ring.{ring} .line")).perform()
    wait_for_moves(8)
    find("#pace option[value='0']").click()
    find("#hint").send_keys("h")
    assert "chance to win" in find("#moves .best").text
    find("#hint").send_keys("1")
    wait_for_moves(9)
    find("#moves button").click()
    wait_for_moves(10)
    assert find("#status").text == "Orange wins."
    find("#review").click()
    find("#costliest button").click()
    assert "Better: " in find("#comment .mistake").text
    assert find(".arrow.better").is_displayed()
    find("#graph").click()
    find("#next").click()
    assert find("#counter").text.startswith("Roll ")
    find("#leave").click()
    find("#new[aria-disabled=false]")
    assert find("#pace").get_property("value") == "0"
