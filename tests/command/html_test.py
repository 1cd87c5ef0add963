"""The HTML report in a real Chromium."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

import kineto
from harness import fixture, report, streamcheck

webdriver = pytest.importorskip("selenium.webdriver")
HOSTILE = "</script><img src=x onerror=alert(1)>"
WORK = ["--range", "work"]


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


class Page:
    def __init__(self, browser):
        self.browser = browser

    def __call__(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        return [one.get_attribute("textContent")
                for one in self.browser.find_elements("css selector", selector)]

    def value(self, expression):
        return self.browser.execute_script("return " + expression)

    def press(self, *keys):
        self("#recorded canvas").send_keys(*keys)

    def view(self, panel="recorded"):
        return tuple(map(int, self(f"#{panel} canvas").get_attribute("data-view").split()))

    def click_on(self, kind, bar):
        """With the mouse, on the middle of the bar that the script `bar` gives."""
        x, y = self.value(f"""(bar => {{
            const {{left, top}} = recordedPanel.canvas.getBoundingClientRect();
            return [left + recordedPanel.pen.x(bar.start + bar.length / 2),
                    top + recordedPanel.y(recordedPanel.indexOf('{kind}', bar))];
        }})({bar})""")
        mouse = webdriver.ActionChains(self.browser)
        mouse.w3c_actions.pointer_action.move_to_location(round(x), round(y)).click()
        mouse.perform()

    def is_on_screen(self, selector):
        box = self(selector).rect
        return box["height"] > 20 and box["y"] + box["height"] <= self.value("innerHeight")


@pytest.fixture
def show(browser):
    """Opens a report. By the test's end it must have logged nothing and asked for nothing."""
    def open_page(*arguments):
        streamcheck("report", "--format", "html", "-o", "page.html", *arguments)
        browser.get_log("performance")
        browser.get(Path("page.html").resolve().as_uri())
        return Page(browser)

    yield open_page
    assert browser.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    urls = {event["params"]["request"]["url"] for event in events
            if event["method"] == "Network.requestWillBeSent"}
    assert {url for url in urls if url.startswith(("file:", "http"))} == {
        browser.current_url.partition("#")[0]}


def own(name):
    return fixture("format-1/" + name)


def many_streams(count=200, name="compute"):
    events = []
    for i in range(count):
        events += [
            kineto.event("cuda_runtime", "cudaLaunchKernel", 10 * i, 3, correlation=i + 1),
            kineto.event("kernel", name, 10 * i + 5, 3000, correlation=i + 1, device=0,
                         stream=100 + i, grid=[1, 1, 1], block=[32, 1, 1])]
    return kineto.write(events)


def test_it_opens_on_a_typical_step_with_the_first_finding(show):
    page = show(own("train_loop"))
    start, end = page.view()
    assert 1 < (end - start) / page.value("steps.median") < 4
    assert "Step times" in page("#steps").text and "1. " in page(".finding.open").text
    assert re.search(r"cudaMemcpyAsync took .*train_loop.py:34.*It held its thread",
                     page("#chosen").text, re.DOTALL)
    page("#whole").click()
    assert page.view()[0] == 0
    page("#typical").click()
    assert page.view() == (start, end)


def test_a_click_on_the_step_times_goes_to_that_step(show):
    page = show(own("train_loop"))
    page("#whole").click()
    page("#steps canvas").click()
    start, end = page.view()
    assert page.value(f"steps.ends.filter(time => time > {start} && time < {end}).length") == 2


@pytest.mark.parametrize("keys", ["", "+++", "++++" + 12 * webdriver.Keys.LEFT,
                                  "++++" + 12 * webdriver.Keys.RIGHT])
def test_the_fixed_timeline_has_the_same_work_and_no_negative_times(show, keys):
    page = show(*WORK, own("null_stream"))
    page.press("0" + keys)
    (start, end), (fixed_start, fixed_end) = page.view(), page.view("fixed")
    assert fixed_start >= 0 and fixed_end - fixed_start == pytest.approx(end - start, abs=2)
    moved = page.value(f"""ops.flatMap((op, i) => op.start >= {start} && endOf(op) <= {end} ?
                                       [runOf(1).ops[i].start] : [])""")
    assert moved and all(fixed_start - 1 <= time <= fixed_end for time in moved)


def test_one_fix_can_be_seen_alone(show):
    trace = own("train_loop")
    first = report(trace)["findings"][0]
    page = show(trace)
    assert page("#fixed h2").text.startswith("After all fixes")
    next(link for link in page.browser.find_elements("css selector", ".finding.open .link")
         if link.text == "Show this fix alone").click()
    assert page("#fixed h2").text.startswith(f"After fix 1, {first['cause']}")
    assert page.value("replays[1].length") < page.value("replays[state.fix].length")
    page.press(*"f" * (page.value("replays.length - state.fix")))
    assert not page("#fixed").is_displayed()


@pytest.mark.parametrize("kernel, source", [("compute", "compute<<<"),
                                            ("log_progress", "log_progress<<<")])
def test_a_clicked_kernel_shows_its_own_line(show, kernel, source):
    page = show(*WORK, own("null_stream"))
    page.press("/", kernel, webdriver.Keys.ENTER, webdriver.Keys.ENTER, webdriver.Keys.ESCAPE)
    number = page.value("chosen.ops[0].number")
    page.press(webdriver.Keys.ESCAPE)
    page.click_on("stream", f"ops.find(op => op.number === {number})")
    first = page("#chosen p").text
    assert first.startswith(kernel) and "null_stream.cu:" in first and source in first
    assert "It waited" in page("#chosen").text


def test_a_clicked_finding_stays_open_and_shows_the_wait_of_its_evidence(show):
    trace = own("null_stream")
    evidence = report(*WORK, trace)["findings"][0]["evidence"].replace("`", "")
    page = show(*WORK, trace)
    page.press("0", webdriver.Keys.ESCAPE)
    for _ in range(2):
        page(".finding > button").click()
        assert "null_stream.cu:25" in page(".finding.open").text
    assert page("#chosen p").text == evidence
    start, end = page.view()
    marked = page.value("chosen.ops.map(op => [nameOf(op), op.start])")
    assert [name for name, _ in marked] == re.findall(r"\w+ \([^)]*stream[^)]*\)", evidence)[:3]
    assert all(start <= time <= end for _, time in marked)


@pytest.mark.parametrize("name", ["null_stream", "train_loop", "torch_ranks.late"])
def test_the_headline_counts_the_findings_of_the_list(show, name):
    page = show(own(name))
    counted = re.search(r"(?:the|all) (\d+ )?findings? ", page("h1").text)
    assert int(counted[1] or 1) == len(page.texts(".finding:not(.aside)"))


def test_work_that_a_fix_moves_out_of_its_stream_gets_rows_of_its_own(show):
    page = show(own("independent_kernels"))
    assert "+ beside it" not in page.texts("#recorded canvas p")
    assert page.texts("#fixed canvas p").count("+ beside it") == 5


def test_a_heading_that_wraps_leaves_the_rows_their_room(show):
    page = show(own("weight_offload"))
    page.value("document.querySelector('#fixed h2').style.width = '12em'")
    page.press("t")
    assert page.texts("#fixed canvas p")[-1] == "+ beside it"
    assert page.value("fixedPanel.scroller.scrollHeight - fixedPanel.scroller.clientHeight") == 0


def test_every_stream_can_be_reached(show):
    page = show(many_streams())
    assert "stream 299" not in page.texts("#recorded canvas p")
    page.press(*[webdriver.Keys.DOWN] * 70)
    assert page.texts("#recorded canvas p")[-1] == "stream 299"
    page("#search").send_keys("stream 150", webdriver.Keys.ENTER)
    assert "stream 150" in page.texts("#recorded canvas p")


def test_the_part_of_a_name_that_is_cut_is_found_and_results_leave_the_timeline_in_place(show):
    page = show(many_streams(name=f"void apply<{'Layout, ' * 40}Gelu>(float*)"))
    before = page("#recorded").rect
    page("#search").send_keys("gelu", webdriver.Keys.ENTER)
    assert page("#matches").text == "200 found" and "Gelu" in page("#chosen").text
    assert page("#recorded").rect == before
    assert page.is_on_screen("#recorded") and page.is_on_screen("#chosen")


def test_a_gap_says_what_the_host_did(show):
    page = show(*WORK, own("host_work"))
    page.press("g")
    page.press(webdriver.Keys.ESCAPE)
    page.click_on("gap", "gaps.find(gap => gap.start >= state.from)")
    assert re.search(r"idle for .* spent .*host_work\.cu:\d+", page("#chosen p").text)


def test_a_needed_order_shows_its_buffer_and_both_users(show):
    page = show(own("staging_refill"))
    page(".finding.open .link").click()
    assert "and then the host writes it" in page("#chosen p").text
    assert page.value("chosen.buffer") == "the 8 MiB pageable buffer"
    assert "upload" in page("#chosen").text


def test_a_job_shows_its_ranks_and_who_waited(show):
    trace = own("torch_ranks.late")
    (late,) = report(trace)["communication"]["late_ranks"]
    page = show(trace)
    assert len(page.texts("#ranks tr")) == 3 and "communication" in page("#job").text
    assert page.is_on_screen("#waits")
    waits = {one["name"]: sum(one["times"]) for one in page.value("job.waits")}
    assert min(waits, key=waits.get) == f"rank {late['rank']}"


def test_the_address_holds_the_view(show, browser):
    page = show(own("train_loop"))
    page("#search").send_keys("32 mib up", webdriver.Keys.ENTER, webdriver.Keys.ESCAPE)
    page.press("+", "f", "n")

    def seen():
        return (page.view(), page("#chosen").text, page("#fixed h2").text, page("#matches").text)

    before, address = seen(), browser.current_url
    assert before[1].startswith("32 MiB upload") and before[3] == "45 found"
    browser.get("about:blank")
    browser.get(address)
    assert seen() == before


@pytest.mark.parametrize("part", ["view=9-1", "view=0-1e99&fix=77&chosen=op-x", "view=%&find=%",
                                  "view=1-2&fix=length&chosen=buffer-1-9"])
def test_an_address_that_was_mangled_still_opens(show, browser, part):
    page = show(own("train_loop"))
    browser.get(browser.current_url.partition("#")[0] + "#" + part)
    start, end = page.view()
    assert 0 <= start < end <= page.value("timeline.length")


def test_the_canvas_follows_dark_mode(show, browser):
    def brightness(scheme):
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": scheme}]})
        page = show(own("null_stream"))
        return page.value("recordedPanel.pen.ink.getImageData(1, 1, 1, 1).data[0]")

    assert brightness("dark") < 60 and brightness("light") > 200


def test_a_hostile_name_is_shown_as_text(show):
    events = kineto.synced_kernels(HOSTILE)
    events.append(kineto.event("kernel", "<!--<script>/*style*/", 4000, 1, stream=13))
    page = show(kineto.write(events, "<b>.json"))
    page.press("0", "n")
    assert HOSTILE in page("#chosen").text and page("#title").text.startswith("<b>.json")
    assert page.texts("img") == []
