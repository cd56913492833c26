"""The HTML report, in a browser."""
import re

import pytest
from browser import Browser
from harness import FIXTURES, PROFCTL, parse_folded, run
from selenium.webdriver import Keys

HOSTILE = "</script><img src=x onerror=\"document.title='pwned'\">?[2J\ufffd"
FRAME_HEIGHT = 17


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("scenes")
    run(FIXTURES / "report_scenes", cwd=directory)
    return directory


@pytest.fixture(scope="module")
def browser():
    with Browser() as started:
        yield started


@pytest.fixture
def show(browser, scenes):
    def open_report(*arguments):
        run(PROFCTL, *arguments, "-o", "report.html", cwd=scenes)
        browser.open(scenes / "report.html")
        return browser

    yield open_report
    assert browser.complaints() == []


def after_keys(page, panel, *keys):
    page.find(f"#{panel}").send_keys(*keys)
    return page.text(f"#{panel}-status")


def matched(page, text):
    page.find("#search").send_keys(Keys.CONTROL, "a", Keys.NULL, text)
    return page.text("#matched")


def selected_stacks(page, recording):
    options = page.find("#selection").get_property("value").split()
    return parse_folded(run(PROFCTL, "snapshot", "--from", recording, *options).stdout)


def test_a_burst_in_a_quiet_hour_is_found_and_isolated(show, scenes):
    page = show("snapshot", "--from", "hour.rec")
    assert matched(page, "burst") == "1.0% matched"
    page.press("Busiest moment")
    assert page.text("#matched") == "100.0% matched"
    assert selected_stacks(page, scenes / "hour.rec") == {("app", "main", "burst"): 10}

    page.press("Zoom to selection")
    assert page.text("#heat-scale") == "1 s a column, 20 ms a cell"
    page.point("#heat", 0.5, 31).click_and_hold().move_by_offset(
        0, 8
    ).release().perform()
    assert selected_stacks(page, scenes / "hour.rec").total() == 5
    assert page.text("#flame-total") == "102 ms"
    after_keys(page, "heat", Keys.SHIFT, Keys.DOWN)
    assert selected_stacks(page, scenes / "hour.rec").total() == 6
    after_keys(page, "heat", Keys.ESCAPE)
    assert page.text("#matched") == "1.0% matched"


def test_the_flame_graph_by_keyboard(show):
    page = show("snapshot", "--from", "untraced.rec")
    assert after_keys(page, "flame", Keys.DOWN * 3) == "produce: 1.25 s, 62.50%"
    assert after_keys(page, "flame", Keys.UP, Keys.LEFT) == "consume: 750 ms, 37.50%"
    page.press("Blocked")
    assert page.text("#flame-total") == "1.75 s"
    page.press("Inverted")
    assert after_keys(page, "flame", Keys.DOWN) == "read: 1 s, 57.14%"
    assert after_keys(page, "flame", Keys.ENTER, Keys.DOWN) == "main: 1 s, 57.14%"
    page.press("Wall")
    assert page.text("#flame-total") == "4 s"
    after_keys(page, "flame", "/")
    assert page.driver.switch_to.active_element == page.find("#search")

    background = page.find("body").value_of_css_property("background-color")
    page.press("Light / dark")
    assert page.find("body").value_of_css_property("background-color") != background


def test_timelines_say_what_they_rest_on(show):
    def sleeper_at(seconds):
        width = page.find("#lanes").size["width"]
        across = (170 + (width - 170) * seconds / 2) / width
        page.point("#lanes", across, page.find("#lanes").size["height"] - 8).perform()
        return page.text("#lanes-status").split(", ", 1)[1]

    page = show("snapshot", "--from", "traced.rec")
    assert page.text("#lanes-source") == "from scheduler events"
    assert (sleeper_at(1.1), sleeper_at(1.5)) == ("waiting 100%", "running 100%")
    assert after_keys(page, "lanes", Keys.UP).endswith("running 100%, waker 10")

    page = show("snapshot", "--from", "untraced.rec")
    assert page.text("#lanes-source").startswith("no scheduler events were kept")
    assert sleeper_at(0.5) == "blocked 100%"
    assert sleeper_at(1.5) == "running 75%, waiting 25%"
    page.point("#heat", 0.75, 1).click().perform()
    assert after_keys(page, "lanes", Keys.DOWN * 9, Keys.UP).endswith(
        "woken 1× by waker 10"
    )


def test_names_stay_text_and_nothing_is_fetched(show, scenes):
    page = show("diff", "--from", "traced.rec", "--base-from", "untraced.rec")
    assert page.text(".costlier td:last-child") == HOSTILE
    assert after_keys(page, "flame", Keys.DOWN * 2, Keys.LEFT) == (
        f"{HOSTILE}: 0.00% in the base, 37.50% now"
    )
    page = show("snapshot", "--from", "traced.rec")
    assert HOSTILE in page.text("#why-tables")
    assert "waiting for a CPU 250 ms" in page.text("#why-legend")
    assert page.driver.execute_script("return document.images.length") == 0
    assert page.driver.title == "profd"
    source = (scenes / "report.html").read_text()
    assert "default-src 'none'" in source
    assert not re.search("onerror|https?:|unsafe-", source)


def test_gaps_and_losses_are_shown(show):
    both = ["--from", "untraced.rec", "--from", "lossy.rec"]
    page = show("snapshot", *both)
    loss, gap = page.find("#notes").text.splitlines()
    assert gap.startswith("there is no data for 1 s in between")
    assert loss.startswith("profd lost 7 of its samples")
    for across, reading in (0.62, "no data"), (0.95, "0 in 10 ms"):
        page.point("#heat", across, 50).perform()
        assert page.text("#heat-status").endswith(f": {reading}")

    page = show("diff", "--from", "traced.rec", "--base-from", "lossy.rec")
    assert page.text("#notes") == f"in the base: {loss}"
    assert not show("snapshot", "--from", "traced.rec").find("#caveats").is_displayed()


def test_an_empty_range_says_so(show):
    page = show("snapshot", "--from", "hour.rec", "--until", "@5")
    assert page.text("#covered") == "No data in this range"


def test_100000_stacks_zoom(show):
    page = show("snapshot", "--from", "many.rec")
    for row in 2, 7, 12, 17:
        page.point("#flame", 0.01, row * FRAME_HEIGHT + 8).click().perform()
    assert page.text("#flame-status") == "level_15::way_0: 10 ms, 0.01%"
