"""People's jobs, done in Chromium against a real server."""

import json
from datetime import timedelta
from pathlib import Path

import pytest
from django.apps import apps
from django.contrib import admin
from django.utils import timezone
from playwright.sync_api import expect

from memory.models import MemoryTag, StoreFact, Turn
from pals.models import Pal
from reliant.dashboard.base import list_url, url_of
from reliant.projects.models import ApiKey, Project
from reliant.webhooks.models import Webhook
from schemas.models import Execution, Schema, SchemaVersion
from tests.dashboard.world import MARKUP, furnish
from tests.support.api import CONTACT, JOAO
from tests.support.dashboard import PASSWORD

pytestmark = pytest.mark.browser

REPORT_VIOLATIONS = """
document.addEventListener("securitypolicyviolation", (event) => console.error(event.blockedURI))
"""


@pytest.fixture
def signed_in(chromium, start_server):
    """Signs someone in. Any console error, policy violation or outside request fails the test."""
    server, faults = start_server(), []

    def keep_local(route):
        if route.request.url.startswith(f"{server.url}/"):
            route.continue_()
        else:
            faults.append(route.request.url)
            route.abort()

    page = chromium.new_page(base_url=server.url)
    page.route("**/*", keep_local)
    page.add_init_script(REPORT_VIOLATIONS)
    page.on("console", lambda line: line.type == "error" and faults.append(line.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))

    def sign_in(staff):
        staff.user.set_password(PASSWORD)
        staff.user.save()
        page.goto("/admin/")
        page.get_by_label("Username").fill(staff.user.username)
        page.get_by_label("Password").fill(PASSWORD)
        press(page, "Sign in")
        expect(page.get_by_role("heading", name="Home")).to_be_visible()
        return page

    yield sign_in
    assert faults == []
    assert "cliente-123" not in server.log


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def find(page, text):
    box = page.get_by_label("Find a person by id")
    box.fill(text)
    box.press("Enter")


def test_support_finds_reads_exports_and_erases_a_person(signed_in, support, say):
    say(f"My locker is 4417 {MARKUP}")
    say("A slip of the tongue")
    say("Someone else's words", "ben")
    page = signed_in(support)
    main = page.get_by_role("main")

    find(page, "Cliente 123")
    follow(page, "cliente-123")
    follow(page, "contact")
    expect(main).to_contain_text(f"My locker is 4417 {MARKUP}")
    expect(main).to_contain_text('"name": "João Silva"')
    page.get_by_label("Select this turn").last.check()
    expect(main).to_contain_text("1 selected")
    press(page, "Delete selected")
    press(page, "Delete 1 turn")
    expect(main).to_contain_text("Deleted 1 turn")
    expect(main).not_to_contain_text("A slip of the tongue")

    find(page, "cliente-123")
    with page.expect_download() as download:
        press(page, "Export")
    exported = json.dumps(json.loads(Path(download.value.path()).read_text()))
    assert "4417" in exported
    assert "Someone else" not in exported

    follow(page, "Erase")
    expect(page.get_by_role("heading", name="Erase cliente-123?")).to_be_visible()
    press(page, "Erase this person")
    expect(page.get_by_role("heading", name="Receipt of an erasure")).to_be_visible()
    assert [turn.input for turn in Turn.objects.all()] == ["Someone else's words"]
    follow(page, "Privacy")
    page.get_by_label("A person's id").fill("cliente-123")
    press(page, "Look up")
    expect(page.locator(".rows li")).to_contain_text(["Erase", "Export"])


def test_a_developer_edits_a_schema_turns_memory_on_and_tries_it(
    signed_in, developer, api, provider
):
    api.create_schema()
    page = signed_in(developer)
    follow(page, "Schemas")
    follow(page, "Contact")
    definition, errors = page.get_by_label("Definition"), page.locator("#id_definition_error")

    definition.fill('{\n  "type": "object",\n}')
    expect(errors).to_contain_text("line 3")
    expect(page.locator(".gutter .faulty")).to_have_text("3")
    definition.fill('{"type": "objekt"}')
    expect(errors).to_contain_text("/type")
    # A number that JavaScript would round, and punctuation inside a string.
    edited = {**CONTACT, "title": 'A {"b": [1]}', "maxProperties": 9007199254740993, "$defs": {}}
    definition.fill(json.dumps(edited))
    press(page, "Format")
    expect(definition).to_have_value(json.dumps(edited, indent=2))
    expect(errors).to_be_empty()
    page.get_by_label("Memory enabled").check()
    page.get_by_label("Memory window").fill("4")
    press(page, "Save")
    expect(page.get_by_role("status")).to_have_text("Saved as version 2.")
    saved = api.get("/schemas/contact").json()
    assert saved["definition"] == edited
    assert (saved["memory_enabled"], saved["memory_window"]) == (True, 4)

    follow(page, "Playground")
    page.get_by_label("End user id").fill("cliente-123")
    for prompt, phone in (("My name is João Silva", None), ("My phone is 555-0100", "555-0100")):
        provider.reply({**JOAO, "phone": phone})
        page.get_by_label("Prompt").fill(prompt)
        press(page, "Run")
        expect(page.locator("#result")).to_contain_text(f'"phone": {json.dumps(phone)}')
    expect(page.locator(".bubble.user")).to_have_text("My name is João Silva")
    assert "My name is João Silva" in provider.requests[-1].prompt


def test_pages_follow_the_theme_and_fit_a_phone(signed_in, viewer, say):
    say("x" * 500, "y" * 300)
    page, turn = signed_in(viewer), Turn.objects.get()
    for scheme, colour in (("dark", "rgb(15, 17, 22)"), ("light", "rgb(246, 247, 249)")):
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", colour)
    page.set_viewport_size({"width": 375, "height": 700})
    rows = (turn.thread, turn.thread.end_user, turn.thread.schema)
    for url in ("/admin/", "/admin/schemas/execution/", *map(url_of, rows)):
        page.goto(url)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, url


def overflow(page, selector):
    return page.locator(selector).evaluate_all(
        "(all) => Math.max(...all.map((each) => each.scrollWidth - each.clientWidth))"
    )


def test_long_names_leave_every_column_in_view(signed_in, root, api, other_api, provider, receiver):
    add_person = furnish(api, provider, "w" * 60, receiver.url)
    add_person("W" * 100)
    api.put(f"/schemas/{'w' * 60}", json={"system_prompt": "Be brief."})
    for model in (ApiKey, Pal, SchemaVersion, Webhook):
        model.objects.update(name="W" * 100)
    Project.objects.filter(pk=api.project.pk).update(name="W" * 100)
    Execution.objects.update(created_at=timezone.now() - timedelta(minutes=50), latency_ms=888)
    schema = Schema.objects.get()
    models = [model for model in apps.get_models() if admin.site.is_registered(model)]
    lists = [list_url(model) for model in models]
    rows = [model.objects.first() for model in models]
    urls = ["/admin/", *lists, *map(url_of, rows), url_of(schema, "version_list")]
    urls += [url_of(model.objects.first(), "delete") for model in (ApiKey, Turn, Webhook)]
    urls += [url_of(schema, "one_version", 1), url_of(MemoryTag.objects.first(), "migrate")]
    page, too_wide = signed_in(root), {}
    for url in urls:
        page.goto(url)
        # On a phone a table scrolls by itself, and the page around it does not.
        for width, selector in ((1280, "html, .results"), (375, "html")):
            page.set_viewport_size({"width": width, "height": 800})
            if extra := overflow(page, selector):
                too_wide[url, width] = extra
    assert too_wide == {}


def test_support_migrates_one_persons_part_of_a_shared_tag(signed_in, support, stage):
    stage.talk("anna ", "I live in Ghent", tags=["class"])
    stage.talk("anna", "I'm a nurse", tags=["class"])
    stage.add("class", "Exams are in June")
    page = signed_in(support)
    page.goto(url_of(MemoryTag.objects.get(), "migrate"))
    page.get_by_label("Participant", exact=True).fill("anna")
    page.get_by_label("Memories that you leave undecided").select_option("learned")
    press(page, "Continue")
    expect(page.get_by_role("status")).to_contain_text("now for anna")
    expect(page.locator(".decision", has_text="Ghent")).to_contain_text("Said by anna␣")
    press(page, "Continue")
    expect(page.get_by_role("heading", name="Migrate class to anna?")).to_be_visible()
    press(page, "Migrate")
    expect(page.get_by_role("heading", name="Migrated")).to_be_visible()
    assert {fact.text for fact in StoreFact.objects.all()} == {"Is a nurse", "Exams are in June"}
