"""A signed-in member of staff, who reads pages and fills in forms as a browser would."""

import re
from html.parser import HTMLParser

from django.contrib.auth.models import Group, User
from django.test import Client

from reliant.dashboard.access import permissions_named

PASSWORD = "a-long-test-password"


class Page(HTMLParser):
    """A page's text, its links, and what each of its forms would send untouched."""

    def __init__(self, response):
        super().__init__()
        self.response, self.status = response, response.status_code
        self.path = response.request["PATH_INFO"]
        self.query = response.request["QUERY_STRING"]
        self.html = "" if response.streaming else response.content.decode()
        self.links, self.forms, self.tags, self._texts, self._open = [], [], [], [], None
        self.feed(self.html)
        self.text = " ".join("".join(self._texts).split())

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.append((tag, attributes))
        if tag not in ("span", "bdi", "a", "time"):
            self._texts.append(" ")
        name = None if "disabled" in attributes else attributes.get("name")
        if tag == "a":
            self.links.append(attributes["href"])
        elif tag == "form":
            self.forms.append((attributes, {}))
        elif tag == "input" and name:
            if attributes["type"] not in ("checkbox", "radio") or "checked" in attributes:
                default = "on" if attributes["type"] == "checkbox" else ""
                self.forms[-1][1].setdefault(name, []).append(attributes.get("value", default))
        elif tag in ("textarea", "select"):
            self._open = (tag, name)
        elif tag == "option" and (field := self._open[1]):
            is_first = field not in self.forms[-1][1]
            if is_first or "selected" in attributes:
                self.forms[-1][1][field] = [attributes["value"]]

    def handle_data(self, data):
        self._texts.append(data)
        if self._open and self._open[0] == "textarea" and self._open[1]:
            self.forms[-1][1][self._open[1]] = [re.sub("\r?\n", "\r\n", data[1:])]

    def handle_endtag(self, tag):
        if tag in ("textarea", "select"):
            self._open = None

    def __repr__(self):
        return f"<{self.status} {self.path}: {self.text[:1500]}>"

    def __contains__(self, text):
        return text in self.text


class Staff:
    def __init__(self, name, *, group=None, permissions=(), projects=(), superuser=False):
        self.user = User.objects.create_user(
            name, password=PASSWORD, is_staff=True, is_superuser=superuser
        )
        if group:
            self.user.groups.add(Group.objects.get(name=group))
        self.user.user_permissions.set(permissions_named(permissions))
        self.user.projects.set(projects)
        self.client = Client(headers={"host": "localhost"})
        self.client.force_login(self.user)

    def get(self, url, /, **query):
        return Page(self.client.get(url, query or None, follow=True))

    def post(self, url, /, **fields):
        sent = self.client.post(url, fields)
        if sent.status_code != 302:
            return Page(sent)
        shown = self.client.get(sent.url, follow=True)
        # A page that answers a form is rendered before the redirect to it.
        shown.context = shown.context or sent.context
        return Page(shown)

    def submit(self, page, /, **changes):
        """Send a page's last form. None unticks a box."""
        attributes, fields = page.forms[-1]
        fields = {name: value for name, value in (fields | changes).items() if value is not None}
        url = attributes.get("action") or f"{page.path}?{page.query}"
        return self.post(url, **fields)

    def fill(self, url, /, **changes):
        return self.submit(self.get(url), **changes)

    def select(self, url, rows, **fields):
        """Tick rows in a list and press its delete button."""
        picked = [row.pk for row in rows]
        return self.post(url, action="delete_selected", index=0, _selected_action=picked, **fields)
