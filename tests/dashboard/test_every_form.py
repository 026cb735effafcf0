"""Every form in Chromium: clicked twice, and saved from a stale tab. None may be missed."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple
from urllib.parse import urlsplit

import httpx2
import pytest
from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Group
from django.urls import resolve
from playwright.sync_api import expect

from memory.models import ConversationThread, MemoryStore, MemoryTag, Turn
from pals.models import Conversation, Pal
from reliant.dashboard.base import list_url, url_of
from reliant.lib.ids import digest
from reliant.privacy.models import Receipt
from reliant.projects.models import ApiKey, EndUser, Project
from reliant.webhooks.models import Delivery, Webhook
from schemas.models import Execution, Schema
from tests.dashboard.test_every_page import crawl
from tests.dashboard.world import furnish
from tests.pals.stage import CHARLIE
from tests.support.api import JOAO
from tests.support.dashboard import PASSWORD, Staff

pytestmark = pytest.mark.browser

NEW_PASSWORD = "another-long-password"


@pytest.fixture
def boss(chromium, api, provider, receiver):
    """A superuser of a project that has one of everything."""
    add_person = furnish(api, provider, "ourword", receiver.url)
    for name in ("ana", "ben", "chi"):
        add_person(name)
    Staff("colleague", projects=[api.project])
    yield Staff("boss", superuser=True)
    Group.objects.filter(name__startswith="Night").delete()


def open_tab(context, url):
    page = context.new_page()
    page.set_default_timeout(20_000)
    page.goto(url)
    return page


def sign_in(chromium, server, **options):
    context = chromium.new_context(base_url=server.url, **options)
    page = open_tab(context, "/admin/")
    page.get_by_label("Username").fill("boss")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("heading", name="Home")).to_be_visible()
    return page


def route_of(url):
    return resolve(urlsplit(url).path).url_name


def forms_on(pages):
    """Each form that posts: its route, the names of its buttons, and whether it edits a row."""
    found = []
    for url, page in pages.items():
        form = {}
        for tag, attributes in page.tags:
            name = attributes.get("name") or ""
            if tag == "form":
                form = {"route": route_of(attributes.get("action") or url), "buttons": set()}
                found += [form] if attributes.get("method") == "post" else []
            elif tag == "button" and attributes.get("type") != "button":
                form["buttons"] |= {"", name}
            elif name.startswith("shown-"):
                form["edits"] = True
    return found


class Use(NamedTuple):
    url: str
    # Pressed one after the other, each twice.
    buttons: list[str]
    shows: str
    fields: dict[str, str] = {}
    # How many entries of history, receipts, executions and tests of a webhook it makes.
    traces: int = 1


def of(name, model, path="end_user__identifier"):
    return model.objects.filter(**{f"{path}__startswith": f"{name} "}).order_by("pk")


def reading(store, tag, thread):
    words = {"q": "Tartu"}
    yield Use("/admin/find/", ["Find"], "Nobody has the id", words, 0)
    yield Use(list_url(Receipt), ["Look up"], "No receipt", words, 0)
    why = {"message": "Tartu"}
    yield Use(url_of(store.end_user), ["Show why"], "The messages, exactly", why, 0)
    yield Use(url_of(thread), ["Search"], "No turn matches", words, 0)
    yield Use(url_of(store), ["Search"], "Best matches", words, 0)
    yield Use(url_of(tag), ["Search"], "Best matches", words, 0)


def adding(hook_url):
    def add(model, button, shows, traces=1, **fields):
        return Use(f"/admin/{model}/add/", [button], shows, fields, traces)

    yield add("projects/apikey", "Create key", "rel_", name="Website")
    yield add("schemas/schema", "Create schema", "Created.", name="Lead")
    yield add("pals/pal", "Create PAL", "Created", system_prompt="Be brief.")
    yield add("webhooks/webhook", "Create webhook", "signing secret", name="Ops", url=hook_url)
    yield add("projects/project", "Create project", "rel_", name="zoo")
    yield add("auth/group", "Save", "was added", name="Night shift")
    passwords = {"password1": PASSWORD, "password2": PASSWORD}
    yield add("auth/user", "Save", "was added", username="nia", **passwords)


def changing(store, tag, colleague):
    schema, webhook = Schema.objects.earliest("pk"), Webhook.objects.earliest("created_at")
    for row in (schema, webhook, ApiKey.objects.earliest("pk"), store.pal, store.project):
        yield Use(url_of(row), ["Save"], "Saved", {"name": "Renamed"})
    yield Use(url_of(Group.objects.latest("pk")), ["Save"], "was changed", {"name": "Nights"})
    yield Use(url_of(colleague), ["Save"], "was changed", {"email": "c@example.com"})
    passwords = {"password1": NEW_PASSWORD, "password2": NEW_PASSWORD}
    yield Use(
        f"/admin/auth/user/{colleague.pk}/password/", ["Change password"], "changed", passwords
    )
    yield Use("/admin/auth/user/", ["Unlock login"], "forgotten", traces=0)
    yield Use(url_of(schema, "one_version", 1), ["Restore as a new version"], "has the content")
    run = {"prompt": "Hello", "end_user_id": "player"}
    yield Use(url_of(schema, "try_out"), ["Run"], "joao@empresa.com", run)
    yield Use(url_of(webhook), ["Send a test"], "was delivered")
    yield Use(url_of(webhook, "replace_secret"), ["Replace the secret"], "signing secret")
    yield Use(url_of(Delivery.objects.filter(webhook=webhook)[0]), ["Send again"], "Queued")
    yield Use(url_of(store), ["Add pin"], "Pinned a memory", {"memory": "Likes tea"})
    yield Use(url_of(store.end_user), ["Add pin"], "Pinned a memory", {"memory": "Likes jam"})
    yield Use(url_of(store.end_user), ["Turn memory off"], "Memory is off")
    yield Use(url_of(store.end_user), ["Turn memory on", "Turn memory on"], "Memory is on")
    thread = of("ana", ConversationThread).filter(kind="execute")[0]
    yield Use(url_of(thread), ["Retry learning"], "queued")
    pin = store.pins.first().pk
    yield Use(url_of(store, "edit_pin", pin), ["Save"], "Changed a pin", {"memory": "Likes milk"})
    yield Use(url_of(store, "remove_pin", pin), ["Remove the pin"], "Removed a pin")
    yield Use(url_of(store), ["Pin"], "Pinned a learned fact")
    summary = url_of(store, "delete_summary", store.timeline.first().pk)
    yield Use(summary, ["Delete the summary"], "Deleted a summary")
    theirs = of("ana", Conversation, "thread__end_user__identifier")
    yield Use(
        url_of(theirs.filter(thread__learnings__state="failed")[0]), ["Retry learning"], "queued"
    )
    yield Use(url_of(theirs.filter(ended_at=None)[0]), ["End now"], "Ended")
    yield Use(url_of(tag, "migrate"), ["Continue", "Migrate"], "Now change the request")
    for bucket in (store, tag):
        fact = bucket.facts.filter(retired_at=None).first().pk
        correction = {"memory": "Lives by the sea"}
        buttons = ["Save the correction", "Correct the memory"]
        yield Use(url_of(bucket, "fact", fact), buttons, "Corrected", correction)
        yield Use(url_of(bucket, "delete_fact", fact), ["Delete the memory"], "Deleted a memory")
    shorter = {"memory_retention_days": "400"}
    yield Use(url_of(store.project), ["Save", "Shorten and clear"], "Saved", shorter)


def deleting():
    logged = url_of(Execution.objects.filter(kind="execute").earliest("pk"), "delete_content")
    yield Use(logged, ["Delete the content"], "Deleted the content")
    for model in (Turn, ConversationThread, Conversation, MemoryStore, MemoryTag, Webhook):
        yield from both_deletions(model, "Delete")
    # These stay, and so get an entry in their own history too.
    for model, verb in ((Schema, "Delete"), (Pal, "Delete"), (ApiKey, "Revoke")):
        yield from both_deletions(model, verb, traces=2)
    yield Use(url_of(Group.objects.latest("pk"), "delete"), ["Delete the group"], "was deleted")
    person = EndUser.objects.earliest("pk")
    yield Use(url_of(person, "delete"), ["Erase this person"], "Receipt of an erasure")
    yield Use(list_url(EndUser), ["Erase selected", "Erase 1 person"], "Erased 1 person", traces=2)
    name = f"zed-{CHARLIE}"
    MemoryTag.objects.create(project=person.project, name=name, digest=digest(name))
    yield Use("/admin/find/", ["Find", "Erase", "Erase this person"], "Receipt of", {"q": "zed"})
    yield Use("/admin/find/", ["Find", "Turn memory off"], "Receipt of an opt-out", {"q": "zed"})


def both_deletions(model, verb, traces=1):
    what = f"1 {model._meta.verbose_name}"
    last = [f"{verb} {what}"], f"{verb}d {what}"
    yield Use(list_url(model), [f"{verb} selected", *last[0]], last[1], traces=traces)
    listed = admin.site.get_model_admin(model).stored()
    yield Use(url_of(listed.earliest("pk"), "delete"), *last, traces=traces)


class DoubleClicker:
    """The first click reaches another server, and the browser drops its answer, as it would."""

    def __init__(self, page, other_server, pool):
        self.page, self.other_server, self.pool = page, other_server, pool
        self.first, self.posted = None, set()
        page.route("**/admin/**", self.route)

    def route(self, route):
        request = route.request
        if request.method != "POST" or self.first:
            return route.continue_()
        address, body = urlsplit(request.url), request.post_data
        names = re.findall(r"(?:^|&)(\w+)=", body)
        self.posted |= {(route_of(request.url), name) for name in ["", *names]}
        self.first = self.pool.submit(
            httpx2.post,
            f"{self.other_server.url}{address.path}?{address.query}".rstrip("?"),
            content=body,
            headers={**request.all_headers(), "host": address.netloc},
            timeout=60,
            trust_env=False,
        )
        return route.abort("aborted")

    def press(self, name, outcome=None):
        self.first = None
        button = self.page.get_by_role("button", name=name, exact=True).first
        with self.page.expect_event("requestfailed"):
            button.click(no_wait_after=True)
        with (outcome or self.page.expect_navigation)():
            button.click()
        assert self.first.result().status_code in (200, 302), name


def test_every_form_acts_once_on_a_double_click_without_javascript(
    chromium, boss, start_server, provider, receiver
):
    forms = forms_on(crawl(boss)[0])
    allowed = {"RELIANT_WEBHOOK_ALLOWED_NETWORKS": "127.0.0.1"}
    servers = [start_server(**allowed) for _ in range(2)]
    page = sign_in(chromium, servers[0], java_script_enabled=False)
    main = page.get_by_role("main")
    store, thread = (
        of("ana", MemoryStore).exclude(pal=None)[0],
        of("ana", ConversationThread).filter(kind="execute")[0],
    )
    tag = of("ana", MemoryTag, "owner__identifier")[0]
    provider.reply(JOAO)

    def traces():
        executions = Execution.objects.filter(kind="execute")
        logged = {*LogEntry.objects.all(), *Receipt.objects.all(), *executions}
        return logged | {n for n, each in enumerate(receiver.received) if b'"test"' in each.body}

    def try_out(use):
        before = traces()
        page.goto(use.url)
        for name, value in use.fields.items():
            main.locator(f"[name={name}]:not(button)").fill(value)
        if (rows := main.locator("#result_list [name=_selected_action]")).count():
            rows.first.check()
        for name in use.buttons:
            clicker.press(name)
        expect(main, str(use)).to_contain_text(use.shows)
        # A browser that has to post again for one of these gives its error page, or acts again.
        for move in (page.reload, page.go_back, page.go_forward):
            assert move().request.method == "GET", use
        assert len(traces() - before) == use.traces, use
        assert "Tartu" not in page.url

    with ThreadPoolExecutor(1) as pool:
        clicker = DoubleClicker(page, servers[1], pool)
        page.goto(url_of(store.end_user))
        before = traces()
        clicker.press("Export", page.expect_download)
        assert len(traces() - before) == 1
        colleague = store.project.members.get()
        for uses in (
            reading(store, tag, thread),
            adding(receiver.url),
            changing(store, tag, colleague),
            deleting(),
        ):
            for use in uses:
                try_out(use)
        own = {"old_password": PASSWORD, "new_password1": NEW_PASSWORD}
        own["new_password2"] = NEW_PASSWORD
        try_out(Use("/admin/password_change/", ["Change password"], "password was changed", own, 0))
        clicker.press("Sign out")
        page.get_by_label("Username").fill("boss")
        page.get_by_label("Password").fill(NEW_PASSWORD)
        clicker.press("Sign in")
        expect(page.get_by_role("heading", name="Home")).to_be_visible()

    wanted = {(form["route"], name) for form in forms for name in form["buttons"]}
    assert wanted - clicker.posted == set()
    assert not any("Tartu" in server.log for server in servers)


# For the fields in which not just any text will do.
OTHER_VALUES = {
    "allowed_models": ("openai:test-model", "anthropic:test-model"),
    "definition": [json.dumps({"type": "object", "maxProperties": n}, indent=2) for n in (1, 2)],
    "examples": ['[\n  {\n    "input": "Hi",\n    "output": {}\n  }\n]', ""],
    "safe_fallback": ["{}", ""],
    "fallback_providers": ["groq:a", "groq:b"],
    "quality_threshold": ["0.25", "0.5"],
    "model": ["openai:a", "openai:b"],
    "email": ["a@example.com", "b@example.com"],
    "url": ["http://127.0.0.1/a", "http://127.0.0.1/b"],
}


class Editor:
    """A tab with a form that edits a row."""

    def __init__(self, page, url):
        self.page = page
        page.goto(url)
        self.form = self.page.locator("form:has([name^=shown-])")
        self.form.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
        shown = self.form.locator("[name^=shown-]").evaluate_all("all => all.map(x => x.name)")
        self.names = [name.removeprefix("shown-") for name in shown]

    def values(self):
        read = "(form, names) => names.map(name => new FormData(form).getAll(name))"
        return dict(zip(self.names, self.form.evaluate(read, self.names), strict=True))

    def change(self, names, turn):
        self.page.bring_to_front()
        for name in names:
            field = self.form.locator(f"[name={name}]").last
            kind = field.get_attribute("type")
            if kind == "checkbox":
                field.set_checked(not field.is_checked())
            elif name in OTHER_VALUES:
                field.fill(OTHER_VALUES[name][turn % 2])
            else:
                field.fill(str(50 + turn) if kind == "number" else f"Night{turn}")
        return {name: value for name, value in self.values().items() if name in names}

    def save(self):
        for name in ("Save", "Shorten and clear", "Correct the memory"):
            if (button := self.page.get_by_role("button", name=name)).count():
                self.page.bring_to_front()
                with self.page.expect_navigation():
                    button.click()
        return self.page.get_by_role("main")


def test_no_form_undoes_what_was_saved_in_another_tab(chromium, boss, start_server):
    # A form on a row's own page edits it, so one that lacks the digests is found too.
    forms = forms_on(crawl(boss)[0])
    edited = {f["route"] for f in forms if "edits" in f or f["route"].endswith("_change")}
    # A password is never shown, so none can be sent back unchanged.
    edited -= {"password_change", "auth_user_password_change"}
    server = start_server(RELIANT_WEBHOOK_ALLOWED_NETWORKS="127.0.0.1")
    context = sign_in(chromium, server).context
    store, tag = (
        of("ana", MemoryStore).exclude(pal=None)[0],
        of("ana", MemoryTag, "owner__identifier")[0],
    )
    rows = [model.objects.earliest("pk") for model in (Schema, Pal, Webhook, ApiKey, Project)]
    rows += [store.project.members.get(), Group.objects.create(name="Night")]
    urls = [*map(url_of, rows), url_of(store, "edit_pin", store.pins.first().pk)]
    urls += [
        url_of(each, "fact", each.facts.filter(retired_at=None)[0].pk) for each in (store, tag)
    ]
    assert edited == set(map(route_of, urls))

    # Opening a tab costs far more than loading a page in it.
    tabs = [open_tab(context, "about:blank") for _ in range(3)]
    for url in urls:
        # Every field but the first is changed in one tab, and the first in an older one.
        stale, clashing, other = (Editor(tab, url) for tab in tabs)
        first, *rest = other.names
        expected = other.change(rest, 0)
        expect(other.save().get_by_role("alert"), url).to_have_count(0)
        expected |= stale.change([first], 0)
        expect(stale.save().get_by_role("alert"), url).to_have_count(0)
        assert Editor(other.page, url).values() == expected, url

        mine = clashing.change([first], 1)
        expect(clashing.save(), url).to_contain_text("Someone else changed this")
        assert Editor(other.page, url).values() == expected, url
        clashing.save()
        assert Editor(other.page, url).values() == expected | mine, url


def test_leaving_the_editor_asks_only_while_edits_are_unsaved(chromium, boss, start_server):
    page, asked = sign_in(chromium, start_server()), []
    page.on("dialog", lambda dialog: (asked.append(dialog.type), dialog.dismiss()))
    page.goto(url_of(Schema.objects.get()))
    versions = page.get_by_role("link", name="Versions")
    page.get_by_label("System prompt").click()
    page.get_by_label("System prompt").fill("Unsaved")
    with page.expect_event("dialog"):
        versions.click(no_wait_after=True)
    expect(page.get_by_label("System prompt")).to_have_value("Unsaved")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("status")).to_contain_text("Saved")
    versions.click()
    expect(page).to_have_url(re.compile("/versions/$"))
    assert asked == ["beforeunload"]


def test_a_form_sent_after_the_session_ended_leads_back_to_its_page(chromium, boss, start_server):
    page = sign_in(chromium, start_server())
    person = url_of(EndUser.objects.earliest("pk"))
    page.goto(person)
    page.context.clear_cookies(name="sessionid")
    page.get_by_role("button", name="Export").click()
    expect(page.get_by_role("status")).to_contain_text("so that was not done")
    page.get_by_label("Username").fill("boss")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    expect(page).to_have_url(person)
