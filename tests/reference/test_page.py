import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.reference.world import ROUTES
from tests.support.api import JOAO

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def send_example(page, subject, name):
    operation = page.locator(f"#operations-{subject}-{name}")
    operation.locator(".opblock-summary-control").click()
    operation.get_by_role("button", name="Execute", exact=True).click()
    return json.loads(operation.locator(".live-responses-table pre code").first.inner_text())


@pytest.mark.browser
def test_a_newcomer_makes_a_call_from_the_page_and_nothing_leaves_the_origin(
    api, provider, start_server, tmp_path
):
    provider.reply(JOAO)
    server, requested, errors = start_server(), [], []
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": 1280, "height": 1400})
        page.on("request", lambda request: requested.append(request.url))
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        page.on("pageerror", lambda error: errors.append(error.message))

        page.goto(f"{server.url}/docs")
        expect(page.locator(".opblock")).to_have_count(len(ROUTES))
        page.screenshot(path=tmp_path / "top.png")
        page.get_by_role("button", name="Authorize", exact=True).click()
        form = page.locator(".auth-container", has_text="X-Reliant-Key")
        form.locator("input").fill(api.key)
        form.get_by_role("button", name="Apply credentials").click()
        form.get_by_role("button", name="Close").click()

        assert send_example(page, "Schemas", "create_schema")["slug"] == "example-contact"
        assert send_example(page, "Execute", "execute")["output"] == JOAO
        page.screenshot(path=tmp_path / "call.png")
        assert page.evaluate("localStorage.length + sessionStorage.length") == 0
        assert not page.context.cookies()

    assert errors == []
    assert all(url.startswith((f"{server.url}/", "data:", "blob:")) for url in requested)
