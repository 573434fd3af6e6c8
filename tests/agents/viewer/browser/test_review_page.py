"""The page that `aggravation replay --html` writes, in Chromium."""

import pytest
from playwright.sync_api import expect

from aggravation_env import Record, Rules
from support import DATA, recorded_game

pytestmark = pytest.mark.xdist_group("review page")
NAME = "<img src=x onerror=alert(1)>"


@pytest.fixture
def review(page, cli, tmp_path):
    """Opens a record's page, and returns its analysis."""

    def open_page(record, *flags):
        record.save(tmp_path / "game.txt")
        analysis = cli("replay", "game.txt", "--html", "game.html", "--json", *flags).json()
        page.goto((tmp_path / "game.html").as_uri())
        return analysis

    return open_page


def test_each_step_shows_one_roll(page, review, require_accessible):
    record = recorded_game(Rules(), names=[NAME, "</script><script>alert(2)</script>", "c", "d"])
    requests, count = [], len(record.turns)
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": 360, "height": 740})
    review(record)
    seen = page.evaluate(
        """(count) => Array.from({length: count}, () => {
            const shown = (selector) => document.querySelector(selector);
            const [die, arrow] = [shown("[data-roll]"), shown(".arrow.played")];
            const step = [die.dataset.roll, arrow?.dataset.action, shown("#comment").innerText];
            shown("#next").click();
            return step;
        })""",
        count,
    )
    for turn, (die, action, comment) in zip(record.turns, seen, strict=True):
        assert (die, action) == (str(turn.roll), str(turn.move.action) if turn.move else None)
        assert f" a {turn.roll}" in comment.partition(":")[0]
        assert "-0.0" not in comment
    assert (page.inner_text("#counter"), page.locator("[data-roll]").count()) == ("The end", 0)
    assert page.inner_text("#comment").endswith(" wins.")
    page.locator("#slider").fill("7")
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#counter") == f"Roll 8 of {count}"
    for place in "#players", "#sides", "#whose", "#costliest", "#totals":
        assert all(name in page.inner_text(place) for name in record.players[:2])
    assert "%" not in "".join(page.locator("#totals td:nth-child(n+3)").all_inner_texts())
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 360
    require_accessible()
    assert len(requests) == 1
    page.wait_for_url("**#8")
    page.reload()
    assert page.inner_text("#counter") == f"Roll 8 of {count}"


def test_your_mistakes_come_first(page, review, require_accessible):
    record = recorded_game(Rules(players=6), names=["a", "b", "c", "you", "e", "f"], player="random")
    grades = review(record)["turns"]
    yours = [index for index, grade in enumerate(grades) if grade["player"] == 3 and grade["cost"] >= 0.001]
    stops = []
    for _ in range(len(yours) + 1):
        page.keyboard.press("m")
        stops.append(int(page.input_value("#slider")) - 1)
    assert stops == [*yours, yours[0]]
    assert page.inner_text("#place") == f"Mistake 1 of {len(yours)}. There is no later one, so this is the first."
    assert page.locator("#costliest h3").first.inner_text().endswith("You Yellow")
    listed = [int(button.get_attribute("data-step")) for button in page.locator("#costliest button").all()]
    assert listed[:3] == sorted(yours, key=lambda index: -grades[index]["cost"])[:3]
    assert sorted(int(mark.get_attribute("data-step")) for mark in page.locator(".mark").all()) == sorted(listed)
    assert {"0%", "50%", "100%", "0", "Roll"} < set(page.locator("#graph .axes text").all_text_contents())
    assert page.locator("#graph .chances").count() == 6
    page.locator(f".mark[data-step='{listed[0]}']").click()
    worst = grades[listed[0]]
    expect(page.locator("#comment .mistake")).to_contain_text(f"This cost {100 * worst['cost']:.1f} points. Better: ")
    expect(page.locator(".arrow.played")).to_have_attribute("data-action", str(worst["action"]))
    expect(page.locator(".arrow.better")).to_have_attribute("data-action", str(worst["best_action"]))
    require_accessible()
    page.select_option("#whose", label="Blue, a")
    page.click("#mistake")
    expect(page.locator("#comment")).to_contain_text("Blue rolls")


def test_an_agents_probabilities_stand_beside_the_champions_chances(page, review):
    run = DATA / "formats" / "run-1"
    page.set_viewport_size({"width": 390, "height": 844})
    grades = review(recorded_game(player="random"), "--judge", run)["turns"]
    page.keyboard.press("m")
    moves = grades[int(page.input_value("#slider")) - 1]["moves"]
    headings = [" ".join(text.split()) for text in page.locator("#columns th").all_inner_texts()]
    assert headings[1:] == [f"probability {run}", f"score {run}", "chance to win champion"]
    assert page.locator("#legal td:nth-child(2)").all_inner_texts() == [f"{move['numbers'][0]:.1%}" for move in moves]
    assert page.locator("#legal td:nth-child(4)").all_inner_texts() == [f"{move['numbers'][2]:.1%}" for move in moves]
    assert f"Probability: how often {run} picks" in page.inner_text("#meanings")
    assert f"{run} was not found among the players" in page.inner_text("#grading")
    page.locator("#legal tr").last.focus()
    expect(page.locator(".preview .arrow")).to_have_attribute("data-action", str(moves[-1]["action"]))
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 390


def test_the_page_opens_on_the_mistakes_of_the_agent_in_all_its_seats(page, review):
    record = recorded_game(Rules(teams=2), names=["you", "race", "b", "race"], player="random")
    grades = review(record, "--judge", "race")["turns"]
    own = [index for index, grade in enumerate(grades) if grade["player"] % 2 and grade["cost"] >= 0.001]
    assert (int(page.input_value("#slider")) - 1, page.inner_text("#place")) == (own[0], f"Mistake 1 of {len(own)}.")
    assert page.inner_text("#grading").startswith("Moves are graded by champion-v2, the strongest built-in player.")
    page.keyboard.press("Home")
    page.wait_for_url("**#1")
    page.reload()
    assert page.input_value("#slider") == "1"


@pytest.mark.parametrize(("width", "height"), [(390, 664), (844, 340)])
def test_a_phone_opens_on_the_whole_board_and_the_way_to_the_next_mistake(page, review, width, height):
    page.set_viewport_size({"width": width, "height": height})
    review(recorded_game(Rules(players=6, teams=3), names=["race", *"bcdef"], player="random"), "--judge", "race")
    for selector in "#board", "#mistake":
        box = page.locator(selector).bounding_box()
        assert -1 <= box["y"] < box["y"] + box["height"] <= height + 1


def test_no_arrow_covers_a_marble(page, review):
    review(recorded_game(Rules(), player="random"))
    page.add_style_tag(content=".arrows, .preview { pointer-events: auto !important; }")
    arrows, covered = page.evaluate("""() => {
        let [arrows, covered] = [0, 0];
        for (let step = 0; step < 150; step++) {
            arrows += document.querySelectorAll(".arrow").length;
            for (const marble of document.querySelectorAll(".pieces > g")) {
                const {e: x, f: y} = marble.getScreenCTM();
                covered += Boolean(document.elementFromPoint(x, y).closest(".arrow"));
            }
            document.getElementById("next").click();
        }
        return [arrows, covered];
    }""")
    assert (arrows > 50, covered) == (True, 0)


def test_a_record_without_a_roll(page, review):
    review(Record(Rules(), list("abcd"), []))
    page.keyboard.press("m")
    page.click("#graph")
    expect(page.locator("#comment")).to_have_text("The game is unfinished.")
