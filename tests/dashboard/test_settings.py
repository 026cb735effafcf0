import re
from datetime import timedelta

import pytest
from axes.models import AccessAttempt
from django.contrib.auth.models import Group, User
from django.test import Client
from django.utils import timezone

from reliant.dashboard.access import create_groups
from reliant.dashboard.base import url_of
from reliant.projects.models import ApiKey, EndUser, Project
from tests.support.api import Api
from tests.support.dashboard import PASSWORD, Staff

NEW_KEY = "/admin/projects/apikey/add/"


def key_on(page):
    return re.search(r"rel_[0-9a-f]{32}", page.text).group()


def sign_in(password, name="vera", **headers):
    client = Client(headers={"host": "localhost", **headers})
    return client.post("/admin/login/", {"username": name, "password": password}).status_code


def test_a_new_project_comes_with_a_working_key(root):
    secret = key_on(root.fill("/admin/projects/project/add/", name="clinic"))
    assert Api(Project.objects.get(), secret).get("/executions").status_code == 200
    assert "exists" in root.fill("/admin/projects/project/add/", name="clinic")


def test_a_key_is_shown_once_and_works_until_it_is_revoked(developer, api):
    page = developer.fill(NEW_KEY, name="Website")
    secret, key = key_on(page), ApiKey.objects.get(name="Website")
    assert "no-store" in page.response["Cache-Control"]
    assert secret not in str([page.response.cookies, dict(developer.client.session)])
    assert secret not in developer.get(url_of(key)).html
    assert Api(api.project, secret).get("/schemas").status_code == 200
    assert "Revoked 1 API key" in developer.fill(url_of(key, "delete"))
    assert Api(api.project, secret).get("/schemas").status_code == 401


def test_a_key_is_renamed_and_limited_but_never_given_more_rights(root, developer):
    developer.fill(NEW_KEY, name="Website")
    key = ApiKey.objects.get(name="Website")
    root.fill(url_of(key), name="Shop", rate_limit=60, can_manage="on")
    key.refresh_from_db()
    assert (key.name, key.rate_limit, key.can_manage) == ("Shop", 60, False)


@pytest.mark.parametrize(("group", "manages"), [("Developer", False), ("Manager", True)])
def test_only_someone_who_may_erase_makes_a_key_that_may(api, group, manages):
    Staff("x", group=group, projects=[api.project]).fill(NEW_KEY, name="New", can_manage="on")
    assert ApiKey.objects.get(name="New").can_manage == manages


def test_someone_who_may_not_view_memory_makes_no_key(api):
    rights = ["projects.view_apikey", "projects.add_apikey"]
    assert Staff("x", permissions=rights, projects=[api.project]).get(NEW_KEY).status == 403


@pytest.mark.parametrize("model", ["projects/apikey", "schemas/schema"])
def test_nothing_is_added_to_another_project(developer, other_api, model):
    page = developer.fill(f"/admin/{model}/add/", name="Mine", project=other_api.project.pk)
    assert list(page.response.context["form"].errors) == ["project"]


def test_only_a_superuser_changes_members_and_only_an_eraser_retention(api, root, viewer):
    rights = ["projects.view_project", "projects.change_project"]
    editor = Staff("ed", permissions=rights, projects=[api.project])
    editor.fill(url_of(api.project), name="store", memory_retention_days=1, members=[root.user.pk])
    project = Project.objects.get()
    assert (project.name, project.memory_retention_days) == ("store", None)
    assert set(project.members.all()) == {viewer.user, editor.user}
    root.submit(root.fill(url_of(project), memory_retention_days=90, members=[viewer.user.pk]))
    assert Project.objects.get().memory_retention_days == 90
    assert editor.get(url_of(project)).status == 404


def test_no_permission_lets_staff_reach_accounts_or_groups(api):
    verbs = ("view", "add", "change", "delete")
    rights = [f"auth.{verb}_{model}" for verb in verbs for model in ("user", "group")]
    staff = Staff("ed", permissions=rights, projects=[api.project])
    own = f"/admin/auth/user/{staff.user.pk}"
    for url in ("/admin/auth/user/", "/admin/auth/user/add/", "/admin/auth/group/", f"{own}/"):
        assert staff.get(url).status == 403
    assert staff.post(f"{own}/change/", username="ed", is_superuser="on").status == 403
    assert staff.post(f"{own}/password/", password1=PASSWORD, password2=PASSWORD).status == 403


def test_a_superuser_adds_staff_to_a_group_and_a_project(root, api):
    page = root.fill(
        "/admin/auth/user/add/", username="nia", password1=PASSWORD, password2=PASSWORD
    )
    root.submit(page, groups=[Group.objects.get(name="Support").pk], projects=[api.project.pk])
    nia = User.objects.get(username="nia")
    assert nia.has_perm("projects.delete_enduser")
    assert list(nia.projects.all()) == [api.project]
    assert sign_in(PASSWORD, "nia") == 302


def test_a_superuser_sets_someones_password(root, viewer):
    page = root.get(f"/admin/auth/user/{viewer.user.pk}/password/")
    assert "<" not in page
    assert "required" in root.submit(page)
    root.submit(page, password1="another-long-one", password2="another-long-one")
    assert sign_in("another-long-one") == 302


def test_migrating_again_leaves_an_edited_group_alone():
    group = Group.objects.get(name="Viewer")
    before = list(group.permissions.all())
    group.permissions.clear()
    create_groups()
    left = group.permissions.count()
    group.permissions.set(before)
    assert left == 0


def test_five_wrong_passwords_pause_the_login_until_it_is_unlocked(root, viewer):
    assert [sign_in("wrong") for _ in range(5)] == [200, 200, 200, 200, 429]
    assert sign_in(PASSWORD) == 429
    assert sign_in(PASSWORD, **{"x-forwarded-for": "198.51.100.9"}) == 429
    assert sign_in(PASSWORD, "root") == 302
    root.post("/admin/auth/user/", action="unlock", index=0, _selected_action=viewer.user.pk)
    assert sign_in(PASSWORD) == 302


def test_behind_a_proxy_failures_count_against_the_address_that_it_saw(viewer, settings):
    settings.PROXY_COUNT = 1
    for claimed in range(5):
        sign_in("wrong", **{"x-forwarded-for": f"192.0.2.{claimed}, 198.51.100.1"})
    assert sign_in(PASSWORD, **{"x-forwarded-for": "198.51.100.1"}) == 429
    assert sign_in(PASSWORD, **{"x-forwarded-for": "198.51.100.2"}) == 302


def test_one_address_cannot_try_one_account_after_another(root, viewer, settings):
    settings.PROXY_COUNT = 1
    here = {"x-forwarded-for": "198.51.100.1"}
    assert {sign_in("wrong", f"guess{n}", **here) for n in range(24)} == {200}
    # A login that works does not forgive the failures of other accounts.
    assert sign_in(PASSWORD, **here) == 302
    assert sign_in("wrong", "another", **here) == 429
    assert sign_in(PASSWORD, "root", **here) == 429
    assert sign_in(PASSWORD, "root", **{"x-forwarded-for": "198.51.100.2"}) == 302
    AccessAttempt.objects.update(attempt_time=timezone.now() - timedelta(minutes=16))
    assert sign_in(PASSWORD, "root", **here) == 302


@pytest.mark.parametrize("form", ["198.51.100.1:400{}", "[2001:db8::1]:400{}", "unknown{}"])
def test_a_proxy_that_adds_a_port_or_names_no_address_does_not_lift_the_limit(
    viewer, settings, form
):
    settings.PROXY_COUNT = 1
    answers = [sign_in("wrong", **{"x-forwarded-for": form.format(n)}) for n in range(5)]
    assert answers == [200, 200, 200, 200, 429]
    assert sign_in(PASSWORD, **{"x-forwarded-for": "2001:db8::2"}) == 302


def test_a_post_from_another_site_changes_nothing(support, say):
    say("Hello")
    support.client.handler.enforce_csrf_checks = True
    page = support.post(url_of(EndUser.objects.get(), "delete"), post="yes")
    assert (page.status, EndUser.objects.count()) == (403, 1)
    assert "Nothing was changed" in page
