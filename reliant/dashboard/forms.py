"""Form fields, and showing a service's refusal beside the field that it is about."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from django import forms
from django.db.models import Model
from django.http import HttpRequest

from reliant.dashboard.access import projects_of
from reliant.dashboard.edits import Editing, unix_lines
from reliant.lib import jsontext
from reliant.lib.text import storable
from reliant.projects.errors import Invalid, Refusal
from reliant.projects.fields import MAX_IDENTIFIER_CHARS
from reliant.projects.models import Project

M = TypeVar("M", bound=Model)


def posted(request: HttpRequest) -> Any:
    return request.POST if request.method == "POST" else None


def searched_text(request: HttpRequest) -> str:
    """Searches for personal text are posted, to keep it out of addresses and access logs."""
    return storable(request.POST.get("q", "")[: MAX_IDENTIFIER_CHARS + 1])


class ModelForm(Editing, forms.ModelForm[M]):
    pass


class Form(Editing, forms.Form):
    def lock(self) -> None:
        for field in self.fields.values():
            field.disabled = True

    def ask_for_project(self, request: HttpRequest) -> None:
        projects = projects_of(request)
        field = forms.ModelChoiceField[Project](projects, empty_label=None)
        self.fields = {"project": field, **self.fields}


@contextmanager
def refusals_shown(form: forms.BaseForm) -> Iterator[None]:
    try:
        yield
    except Invalid as refusal:
        name = re.split(r"[.\[]", refusal.field)[0]
        problem = refusal.problem if name == refusal.field else refusal.message
        form.add_error(*((name, problem) if name in form.fields else (None, refusal.message)))
    except Refusal as refusal:
        form.add_error(None, refusal.message)


class LongText(forms.CharField):
    """Kept as typed. A browser sends line breaks as CRLF, which is not a change."""

    def __init__(self, *, rows: int = 4, required: bool = False, **kwargs: Any) -> None:
        widget = forms.Textarea({"rows": rows})
        super().__init__(widget=widget, strip=False, required=required, **kwargs)

    def to_python(self, value: Any) -> str:
        return unix_lines(super().to_python(value) or "")

    def has_changed(self, initial: Any, data: Any) -> bool:
        return super().has_changed(unix_lines(initial or ""), data)


class CallerId(forms.CharField):
    """Compared exactly, so never trimmed."""

    def __init__(self, **kwargs: Any) -> None:
        widget = forms.TextInput({"autocomplete": "off", "spellcheck": "false"})
        super().__init__(widget=widget, strip=False, max_length=MAX_IDENTIFIER_CHARS, **kwargs)


class Switch(forms.BooleanField):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(required=False, widget=forms.CheckboxInput({"role": "switch"}), **kwargs)


class JSONText(forms.Field):
    """Read by the API's strict parser. Its initial value is text, from `JSONText.show`."""

    def __init__(self, *, rows: int, **kwargs: Any) -> None:
        attrs = {"rows": rows, "data-json": True, "spellcheck": "false", "wrap": "off"}
        super().__init__(widget=forms.Textarea(attrs), **kwargs)
        self.empty_values = [None]

    @staticmethod
    def show(value: Any) -> str:
        return "" if value is None else json.dumps(value, indent=2, ensure_ascii=False)

    def to_python(self, value: Any) -> Any:
        text = unix_lines(value or "").removeprefix("\ufeff")
        try:
            return jsontext.loads(text) if text.strip() else None
        except jsontext.InvalidJSON as error:
            raise forms.ValidationError(f"Not valid JSON: {error}") from None

    def has_changed(self, initial: str | None, data: Any) -> bool:
        try:
            # As text, because key order matters to a model.
            return self.show(self.to_python(data)) != (initial or "")
        except forms.ValidationError:
            return True
