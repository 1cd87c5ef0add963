"""The HTML report in a real Chromium."""

import json
import os
import shutil
from pathlib import Path

import pytest

import kineto
from harness import fixture, streamcheck

webdriver = pytest.importorskip("selenium.webdriver")
HOSTILE = "</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("there is no Chromium here")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("headless", "disable-gpu", "disable-background-networking", "no-first-run",
                 "disable-component-update", "disable-dev-shm-usage", "window-size=1280,900",
                 *(["no-sandbox"] if os.geteuid() == 0 else [])):
        options.add_argument("--" + flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    service = webdriver.chrome.service.Service(shutil.which("chromedriver"))
    with webdriver.Chrome(options=options, service=service) as chromium:
        yield chromium


@pytest.fixture
def show(browser):
    """Opens a report. By the test's end it must have logged nothing and asked for nothing."""
    def open_page(*arguments):
        streamcheck("report", "--format", "html", "-o", "page.html", *arguments)
        browser.get_log("performance")
        browser.get(Path("page.html").resolve().as_uri())
        return lambda selector: browser.find_element("css selector", selector)

    yield open_page
    assert browser.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    urls = [event["params"]["request"]["url"] for event in events
            if event["method"] == "Network.requestWillBeSent"]
    assert [url for url in urls if url.startswith(("file:", "http"))] == [browser.current_url]


def view(find):
    start, end = map(int, find("canvas").get_attribute("data-view").split())
    return start, end - start


def test_a_click_on_a_finding_zooms_to_its_chain(show):
    find = show("--range", "work", fixture("format-1/null_stream"))
    assert find("h1").text.startswith("Serialized") and "log_progress<<<" in find(".finding").text
    whole = view(find)[1]
    find(".finding summary").click()
    assert view(find)[1] < whole / 2
    assert "take turns" in find("#chain").text and "null_stream.cu:25" in find("#chain").text


def test_the_switch_shows_and_hides_the_fixed_timeline(show):
    find = show("--range", "work", fixture("format-1/null_stream"))
    with_fix = find("canvas").size["height"]
    find("#after").click()
    assert find("canvas").size["height"] < with_fix - 5 * 20
    find("canvas").send_keys("f")
    assert find("canvas").size["height"] == with_fix


def test_keys_zoom_pan_search_and_choose(show):
    find = show(fixture("format-1/train_loop"))
    start, length = view(find)
    find("canvas").send_keys("+", webdriver.Keys.RIGHT)
    assert view(find)[0] > start and view(find)[1] < length
    find("#search").send_keys("32 mib up", webdriver.Keys.ENTER)
    assert find("#matches").text == "45 found" and find("#chain").text.startswith("32 MiB upload")


def test_a_click_on_an_operation_says_what_it_waited_for(show, browser):
    find = show("--range", "work", fixture("format-1/host_sync"))
    below_middle = 20 + 26 + 22 + 11 - find("canvas").size["height"] // 2
    webdriver.ActionChains(browser).move_to_element(find("canvas")).move_by_offset(
        0, below_middle).click().perform()
    assert "the host was waiting in a sync" in find("#chain").text


def test_a_hostile_name_is_shown_as_text(show, browser):
    events = kineto.synced_kernels(HOSTILE)
    events.append(kineto.event("kernel", "<!--<script>/*style*/", 4000, 1, stream=13))
    find = show(kineto.write(events, "<b>.json"))
    find("canvas").send_keys("n")
    assert HOSTILE in find("#chain").text and find("#title").text.startswith("<b>.json")
    assert browser.find_elements("css selector", "img") == []
