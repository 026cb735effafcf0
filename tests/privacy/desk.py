"""A superuser who deals with one person in the dashboard of a real server."""

import re
from html import unescape

from django.contrib.auth.models import User

from memory.models import Turn
from reliant.dashboard.base import url_of
from reliant.projects.models import EndUser
from schemas.models import Schema
from tests.privacy.scene import tables_holding

DASHBOARD_PLACES = ("played", "typed", "corrected")


class Desk:
    def __init__(self, client, identifier):
        self.client, self.person = client, EndUser.objects.get(identifier=identifier)
        # Every flash message that was shown, and every address that the server led to.
        self.flashed, self.addresses = [], []
        User.objects.create_superuser("sam", password="right")
        login = f"/admin/login/?next=/admin/%3Fq%3D{identifier}"
        client.get(login)
        self.post(login, username="sam", password="wrong", next=f"/admin/?q={identifier}")
        assert "axes_accessattempt" in tables_holding("sam")
        self.post("/admin/login/", username="sam", password="right", next="/admin/")
        self.addresses.clear()

    def _read(self, response):
        assert response.status_code == 200, response.text
        self.addresses += [str(response.url), *re.findall(r'href="([^"]*)"', response.text)]
        self.flashed += map(unescape, re.findall(r'role="status">([^<]*)', response.text))
        return response.text

    def get(self, url):
        return self._read(self.client.get(url))

    def post(self, url, **fields):
        fields["csrfmiddlewaretoken"] = self.client.cookies["csrftoken"]
        return self._read(self.client.post(url, data=fields, follow_redirects=True))

    def look_and_edit(self, word):
        person = self.person
        store, tag, thread = (
            person.stores.exclude(pal=None).get(),
            person.owned_tags.get(),
            person.threads.first(),
        )
        assert person.identifier in self.post("/admin/find/", q=person.identifier)
        assert person.identifier in self.post("/admin/find/", q=person.identifier.upper())
        self.post("/admin/privacy/receipt/lookup/", q=person.identifier)
        for row in (store, tag, thread):
            assert word in self.get(url_of(row))
            self.post(url_of(row, "search"), q=f"{word}prompt")
        call = {"end_user_id": person.identifier, "provider": "openai", "model": "test-model"}
        self.post(
            url_of(Schema.objects.get(slug="contact"), "try_out"), prompt=f"{word}played", **call
        )
        self.post(url_of(store, "add_pin"), memory=f"{word}typed")
        fact, other = store.facts.order_by("pk")[:2]
        self.post(url_of(store, "fact", fact.pk), memory=f"{word}corrected")
        self.post(url_of(store, "pin_fact", other.pk))
        self.post(url_of(tag, "fact", tag.facts.first().pk), memory=f"{word}corrected")
        self.post(url_of(store.conversations.first(), "retry"))
        self.post(
            url_of(Schema.objects.get(slug="contact"), "try_out"), prompt=f"{word}slip", **call
        )
        slip = Turn.objects.get(input=f"{word}slip")
        assert "Deleted 1 turn" in self.post(url_of(slip, "delete"), post="yes")

    def export(self):
        return self.post(url_of(self.person, "export"))

    def erase(self):
        assert self.person.identifier in self.get(url_of(self.person, "delete"))
        assert "Receipt of an erasure" in self.post(url_of(self.person, "delete"), post="yes")
