"""What holds for every page. The pages are found by following links, and none may be missed."""

from collections import Counter
from urllib.parse import urljoin, urlsplit

import pytest
from django.apps import apps
from django.contrib import admin
from django.contrib.auth.models import Group, User
from django.urls import resolve

from reliant.dashboard.access import GROUPS
from reliant.dashboard.base import ProjectAdmin, list_url, url_of
from reliant.dashboard.staff import SuperusersOnly
from tests.dashboard.world import MARKUP, furnish
from tests.support.dashboard import Staff
from tests.support.statements import statements

pytestmark = pytest.mark.slow

ADMINS = [admin.site.get_model_admin(m) for m in apps.get_models() if admin.site.is_registered(m)]
SUBJECTS = [each for each in ADMINS if isinstance(each, ProjectAdmin)]
MOST_QUERIES = 32


@pytest.fixture
def add_person(api, provider, receiver):
    add_person = furnish(api, provider, "ourword", receiver.url)
    add_person("ana")
    return add_person


def crawl(staff):
    """Two pages of each kind, and the addresses that their forms post to."""
    pages, actions, waiting, seen, kinds = {}, set(), ["/admin/"], set(), Counter()
    while waiting:
        url = waiting.pop(0)
        kind = resolve(urlsplit(url).path).url_name, urlsplit(url).query.partition("=")[0]
        if url in seen or kinds[kind] >= 2 + 4 * (kind[0] == "pals_conversation_change"):
            continue
        seen.add(url)
        kinds[kind] += 1
        page = pages[url] = staff.get(url)
        assert page.status == 200, url
        linked = [urljoin(url, link).partition("#")[0] for link in page.links]
        waiting += [link for link in linked if link != "/docs"]
        posted = [form.get("data-check") or form.get("action") for form, _ in page.forms]
        actions |= set(filter(None, posted)) - {"/admin/logout/"}
    return pages, actions


def everything_stored():
    of_visits = ("sessions", "dashboard")
    models = [model for model in apps.get_models() if model._meta.app_label not in of_visits]
    return {model: list(model.objects.order_by("pk").values_list()) for model in models}


def test_every_model_admin_keeps_to_projects_or_to_superusers():
    for subject in ADMINS:
        assert isinstance(subject, ProjectAdmin | SuperusersOnly)


def test_the_ready_made_groups_have_every_permission_that_they_name():
    for name, permissions in GROUPS.items():
        assert Group.objects.get(name=name).permissions.count() == len(set(permissions))


def test_every_page_shows_markup_as_text_uncached_and_under_a_strict_policy(root, add_person):
    pages, _ = crawl(root)
    for url in ("/admin/find/", "/admin/privacy/receipt/lookup/"):
        pages[url] = root.post(url, q=f"an ourword {MARKUP}")
    assert sum('<script id="planted">' in page for page in pages.values()) > 30
    for url, page in pages.items():
        assert "no-store" in page.response["Cache-Control"], url
        assert "ourword" not in url
        policy = page.response["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
        for tag, attributes in page.tags:
            assert attributes.get("id") != "planted", url
            assert tag != "style" and (tag != "script" or "src" in attributes), url
            assert not any(name == "style" or name.startswith("on") for name in attributes), url


def test_staff_reach_nothing_of_another_project(api, other_api, provider, receiver):
    furnish(other_api, provider, "theirword", receiver.url)("ana")
    pages, actions = crawl(Staff("theirs", group="Manager", projects=[other_api.project]))
    theirs, their_rows = {*pages, *actions}, {}
    reached = {resolve(urlsplit(url).path).url_name for url in theirs}
    for subject in SUBJECTS:
        own = {url.name for url in subject.urls if url.name}
        stock = {name for name in own if name.endswith(("_add", "_delete", "_history"))}
        assert own - stock - {"projects_enduser_by_id"} <= reached
        rows = subject.model.objects.filter(**{subject.project_path: other_api.project.pk})
        row, *_ = their_rows[subject.model] = list(rows)
        theirs |= {url_of(row, page) for page in ("change", "delete", "history")}

    furnish(api, provider, "ourword", receiver.url)("ana")
    ours = Staff("ours", group="Manager", projects=[api.project])
    for url, page in crawl(ours)[0].items():
        assert "theirword" not in page.html, url
    before = everything_stored()
    for url in theirs | {f"/admin/?project={other_api.project.pk}"}:
        page = ours.get(url)
        assert "theirword" not in page.html, url
        if resolve(urlsplit(url).path).kwargs:
            fields = {"post": "yes", "memory": "x", "name": "x", "prompt": "x"}
            assert {page.status, ours.post(url, **fields).status} <= {403, 404}, url
    for model, rows in their_rows.items():
        ours.select(list_url(model), rows, post="yes")
        assert "theirword" not in ours.get(list_url(model), q="theirword").text
        for row in rows[:1]:
            assert ours.post("/admin/find/", q=row.pk).path == "/admin/find/"
    who = f"ana theirword {MARKUP}"
    for url in ("/admin/find/", "/admin/privacy/receipt/lookup/"):
        page = ours.post(url, q=who)
        assert not [link for link in page.links if link.endswith("/change/")]
    by_id = f"/admin/projects/enduser/by-id/{other_api.project.pk}/"
    assert ours.post(by_id, identifier=who, post="yes").status == 404
    assert everything_stored() == before


def test_a_viewer_changes_nothing_and_someone_without_rights_sees_nothing(api, viewer, add_person):
    pages, actions = crawl(Staff("boss", group="Manager", projects=[api.project]))
    crawl(viewer)
    nobody = Staff("nobody", projects=[api.project])
    before = everything_stored()
    for url in {*pages, *actions}:
        assert "ourword" not in nobody.get(url).html + nobody.post(url, q="ana").html, url
        sent = pages[url].forms[-1][1] if url in pages and pages[url].forms else {}
        if not url.endswith("/export/"):
            viewer.post(url, **sent | {"post": "yes", "memory": "x", "name": "x", "prompt": "x"})
    for subject in SUBJECTS:
        viewer.select(list_url(subject.model), subject.model.objects.all(), post="yes")
    assert everything_stored() == before


def test_editing_gives_no_right_to_erase(developer, add_person):
    before = everything_stored()
    for subject in SUBJECTS:
        if subject._permission("delete") not in GROUPS["Developer"]:
            rows = subject.model.objects.all()
            assert developer.post(url_of(rows[0], "delete"), post="yes").status == 403
            developer.select(list_url(subject.model), rows, post="yes")
    assert everything_stored() == before


def test_no_page_makes_more_queries_as_the_data_grows(api, add_person):
    staff = Staff("boss", group="Manager", projects=[api.project])
    urls = list(crawl(staff)[0])

    def queries(url):
        with statements() as seen:
            staff.get(url)
        return len(seen)

    few = {url: queries(url) for url in urls}
    for name in ("ana", "ben"):
        add_person(name)
    assert {url: count for url in urls if (count := queries(url)) > few[url]} == {}
    reading = {url: count for url, count in few.items() if not url.endswith("/delete/")}
    assert {url: count for url, count in reading.items() if count > MOST_QUERIES} == {}


def test_a_mangled_address_is_no_server_error(root, api):
    for subject in ADMINS:
        url = list_url(subject.model)
        for query in ("p=999&o=1&_facets=1", "project=%00", "q=%00"):
            assert root.get(f"{url}?{query}").status in (200, 400)
        assert root.get(f"{url}?p=0&e=1").status == 404
    for subject in SUBJECTS:
        for row in ("%00", "9" * 30, "x"):
            for page in ("change", "delete", "history"):
                assert root.get(f"{list_url(subject.model)}{row}/{page}/").status in (403, 404)


def test_a_mangled_selection_is_no_server_error(root, api):
    for subject in ADMINS:
        action = "unlock" if subject.model is User else "delete_selected"
        for row in ("\0", "9" * 30, "x"):
            fields = {"action": action, "index": 0, "_selected_action": row}
            assert root.post(list_url(subject.model), **fields).status in (200, 404)


def test_a_list_cannot_be_probed_by_a_field_that_it_does_not_filter_on(viewer, caplog):
    page = viewer.get("/admin/projects/project/", receipt_key__startswith="a")
    assert (page.status, page.response.context["title"]) == (400, "Unknown filter")
    assert "receipt_key" not in caplog.text


def test_a_search_that_matches_nothing_selects_nothing_in_any_list(root, add_person):
    before = everything_stored()
    for subject in SUBJECTS:
        url = f"{list_url(subject.model)}?q=nobody"
        assert "Nothing matches" in root.get(url), url
        root.select(url, subject.model.objects.all()[:1], select_across=1, post="yes")
    assert everything_stored() == before
