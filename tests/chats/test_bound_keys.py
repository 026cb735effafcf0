"""A key that is bound to one person."""

import re
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from reliant.dashboard.base import url_of
from reliant.projects.keys import create_key, find_caller, revoke_key
from reliant.projects.models import ApiKey
from reliant.projects.people import find_person
from tests.pals.stage import ok
from tests.privacy.scene import tables_holding
from tests.reference.world import ROUTES
from tests.support.api import Api
from tests.support.dashboard import Staff


def test_every_other_route_refuses_it(api):
    _, key = create_key(api.project, end_user_id="ana")
    bound, nobody = Api(api.project, key), Api(api.project, "unknown")
    refused = 0

    for route in (route for route in ROUTES if route.path != "/mcp"):
        path = re.sub(r"{\w+}", "unknown", route.path)
        if nobody.request(route.method, path).status_code == 401:
            reply = bound.request(route.method, path, json={"end_user_id": "ana"})
            assert reply.status_code == 403, route.line
            assert "bound to one person" in reply.text
            refused += 1

    assert refused > 60


def test_the_command_makes_one_and_refuses_a_slip(api):
    for slip in (["--end-user-id", ""], ["--end-user-id", "ana", "--can-manage"]):
        with pytest.raises(CommandError, match="end_user_id"):
            call_command("create_key", *slip)
    assert ApiKey.objects.count() == 1

    call_command("create_key", "--end-user-id", "ana", stdout=(out := StringIO()))

    assert find_caller(out.getvalue().split()[-1]).person == find_person(api.project.pk, "ana").pk


def test_one_made_in_the_dashboard_is_exported_and_erased_with_its_person(api):
    staff, add = Staff("sam", superuser=True), "/admin/projects/apikey/add/"
    assert "cannot manage" in staff.fill(add, end_user_id="zorblat", can_manage="on")
    made = staff.fill(add, end_user_id="zorblat", name="zorblat's laptop")
    secret = re.search(r"rel_\w{32}", made.html)[0]
    assert "bound to zorblat" in staff.get(url_of(ApiKey.objects.latest("pk")))
    assert "one person" in staff.get("/admin/projects/apikey/").text.lower()
    revoke_key(create_key(api.project, end_user_id="zorblat")[0])
    _, others = create_key(api.project, end_user_id="bo")

    exported = ok(api.post("/privacy/export", json={"end_user_id": "zorblat"}))["keys"]
    assert [each["name"] for each in exported] == ["zorblat's laptop", ""]
    ok(api.post("/privacy/erase", json={"end_user_id": "zorblat"}))

    assert find_caller(secret) is None and find_caller(others)
    assert tables_holding("zorblat") == set()
