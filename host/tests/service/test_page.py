"""The page in real Chromium, on `dotswarm serve` as a user starts it."""

import re
import sqlite3
import threading
from contextlib import ExitStack, closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from dotswarm._service.server import listen, serving, url_of
from rig.service import ServiceProcess

pytestmark = pytest.mark.slow

# It would be markup, a path, and the end of a metric's label, if it did not stay text.
ODD_LABEL = '<img src=x onerror=alert(1)>/../"} 1\\n'
TOKEN = "sixteen-letters!"


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def page(browser):
    """A tab whose scripts must raise no error, and break no rule of the page's policy."""
    errors = []
    with closing(browser.new_context(viewport={"width": 1200, "height": 800})) as context:
        context.set_default_timeout(120_000)
        context.on("weberror", lambda error: errors.append(error.error))
        context.on("console", lambda line: "violates" in line.text and errors.append(line.text))
        yield context.new_page()
    assert [error for error in errors if "frame-ancestors" not in str(error)] == []


def spans(folder):
    with closing(sqlite3.connect(folder / "history.sqlite")) as database:
        return database.execute("SELECT label, windows, started FROM spans ORDER BY id").fetchall()


def colour_of(element):
    colour = element.evaluate("element => getComputedStyle(element).color")
    red, green, _ = map(int, re.findall(r"\d+", colour))
    return "red" if red > 2 * green else "green" if green > 2 * red else colour


def record(page, condition, label):
    """Record by keyboard alone, and stop after six windows or more."""
    with page.expect_response("**/condition"):
        page.get_by_role("radio", name=condition).press("Space")
    page.get_by_label("Label", exact=True).fill(label)
    page.keyboard.press("Tab")
    page.keyboard.press("End")  # The longest recording.
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#take")).to_contain_text(re.compile(r": ([6-9]|\d\d+) of"))
    expect(page.get_by_role("button", name="Stop")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#take")).to_contain_text(f"windows of {label}.")


def test_a_newcomer_teaches_the_machine_loses_a_board_and_restarts(page, folder, stack):
    start = partial(ServiceProcess, folder.parent, "--steps", 100, "--hidden", 16)
    service = stack.enter_context(closing(start()))
    asked, now = [], page.locator("#label")
    page.on("request", lambda request: asked.append(request.url))
    page.goto(service.url)
    expect(page.get_by_text("Simulated", exact=True)).to_be_visible()
    expect(now).to_have_text("healthy")

    page.get_by_role("button", name="Train").click()
    expect(page.locator("#models .refusal")).to_contain_text("There is no recording.")
    record(page, "cavitation", "rough")
    expect(page.locator("#models .refusal")).to_be_empty()
    record(page, "healthy", ODD_LABEL)
    windows = service.status()["windows"]
    page.get_by_role("button", name="Train").click()
    expect(page.locator("#model-list summary").first).to_contain_text("100.0% right")
    expect(page.get_by_role("rowheader", name=ODD_LABEL)).to_be_visible()
    expect(page.get_by_text("A random forest")).to_be_visible()
    assert service.status()["windows"] > windows
    page.get_by_role("button", name="Use: model-1").click()
    expect(now).to_have_text(ODD_LABEL)
    families = text_string_to_metric_families(service.request("/metrics").body.decode())
    (predicted,) = (family for family in families if family.name == "dotswarm_prediction")
    assert [one.labels["label"] for one in predicted.samples if one.value] == [ODD_LABEL]
    page.get_by_role("radio", name="cavitation").check()
    expect(now).to_have_text("rough")

    state = page.locator(".board", has=page.get_by_role("heading", name="pipe")).locator(".state")
    page.get_by_role("button", name="Kill pipe").click()
    expect(state).to_have_text("Missing")
    assert colour_of(state) == "red"
    expect(page.locator("#about-label")).to_contain_text("Board pipe is missing.")
    expect(page.get_by_role("status")).to_contain_text("Board pipe does not answer.")
    page.get_by_role("button", name="Revive pipe").click()
    expect(state).to_have_text("Working")
    assert colour_of(state) == "green"

    page.get_by_text("Latest changes").click()
    page.set_viewport_size({"width": 320, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    windows = service.status()["windows"]
    assert service.close() == 0
    expect(page.locator("#alerts")).to_contain_text("The service does not answer.")
    before = spans(folder)
    assert sum(count for _, count, _ in before) >= windows

    service = stack.enter_context(closing(start(port=service.port)))
    expect(page.locator("#alerts")).to_be_empty()
    expect(now).to_have_text(ODD_LABEL)  # The machine starts healthy.
    expect(page.get_by_role("button", name="In use: model-1")).to_be_visible()
    expect(page.locator("#recordings .name")).to_have_text([ODD_LABEL, "rough"])
    page.reload()
    expect(page.locator("#changes")).to_contain_text("without pipe")
    expect(page.locator("#changes")).to_contain_text("rough")
    assert service.close() == 0
    assert spans(folder)[: len(before)] == before
    assert page.locator("img").count() == 1  # The logo.
    assert all(url.startswith(service.url) for url in asked)


def test_ten_tabs_lose_no_window(page, folder, stack):
    service = stack.enter_context(closing(ServiceProcess(folder.parent)))
    tabs = [page, *(page.context.new_page() for _ in range(9))]
    for tab in tabs:
        tab.goto(service.url)
    service.request("/api/record", {"label": "all", "seconds": 3})
    for tab in tabs:
        expect(tab.locator("#take")).to_contain_text("Recorded 6 windows of all.")
    assert service.status()["lost_windows"] == 0
    service.close()
    assert [label for label, *_ in spans(folder)] == ["healthy"]  # A gap would start another.


def test_the_page_asks_for_the_token_and_remembers_it(page, start, folder, stack):
    service, listener = start(folder), stack.enter_context(listen("127.0.0.1", 0, TOKEN))
    service.advance()
    stack.enter_context(serving(service, listener, TOKEN))
    page.goto(url_of(listener))
    page.get_by_label("Token").fill("a-guess")
    page.keyboard.press("Enter")
    expect(page.get_by_text("That is not the service's token.")).to_be_visible()
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator("#label")).to_have_text("healthy")
    page.reload()
    expect(page.locator("#label")).to_have_text("healthy")


def test_another_sites_page_cannot_frame_read_or_act(page, start, folder, tmp_path, stack):
    service, listener = start(folder), stack.enter_context(listen("127.0.0.1", 0, None))
    stack.enter_context(serving(service, listener, None))
    url, handler = url_of(listener), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    (tmp_path / "index.html").write_text(f'<iframe src="{url}"></iframe>')
    site = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
    threading.Thread(target=site.serve_forever, args=[0.05]).start()
    stack.callback(site.shutdown)
    page.goto(f"http://127.0.0.1:{site.server_port}/")
    assert page.frames[1].locator("#dashboard").count() == 0
    outcomes = page.evaluate(
        """async (url) => {
            const body = JSON.stringify({condition: "stopped"});
            const headers = {"Content-Type": "application/json"};
            const tries = await Promise.allSettled([
                fetch(`${url}api/status`),
                fetch(`${url}api/machine/condition`, {method: "POST", body, headers}),
                fetch(`${url}api/machine/condition`, {method: "POST", body, mode: "no-cors"}),
            ]);
            return tries.map((one) => one.status);
        }""",
        url,
    )
    assert outcomes == ["rejected"] * 3
    assert service.machine.condition == "healthy"
