"""A form saves only what its user changed from what it showed, and can say what that was."""

import json
from collections.abc import Iterable
from copy import copy
from typing import Any, cast

from django import forms
from django.utils.text import Truncator

from reliant.lib.ids import digest

# Starts the name of the hidden input that has a digest of what a field showed.
SHOWN = "shown-"


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _as_sent(field: forms.Field, value: Any) -> list[str]:
    """What a browser sends for a field that shows `value`."""
    if isinstance(field.widget, forms.CheckboxInput):
        return ["on"] if value else []
    values = value if isinstance(value, list | tuple) else [value]
    texts = [unix_lines(str(each)) for each in values if each not in (None, "")]
    one_line = not isinstance(field.widget, forms.Textarea)
    return sorted(text.replace("\n", "") if one_line else text for text in texts)


def _digest(sent: list[str]) -> str:
    return digest(json.dumps(sent))[:16]


def _in_words(field: forms.Field, value: Any) -> str:
    if isinstance(field, forms.BooleanField):
        return "on" if value else "off"
    if isinstance(field, forms.MultipleChoiceField | forms.ModelMultipleChoiceField):
        return ", ".join(sorted(map(str, value or ()))) or "none"
    return "empty" if value in (None, "") else str(value)


class EditedField(forms.BoundField):
    def stored(self) -> list[str]:
        return _as_sent(self.field, self.field.prepare_value(self.initial))

    def shown(self) -> str:
        """For the page to send back. Empty for a field that edits nothing."""
        edits = cast(Editing, self.form).edits and not self.field.disabled
        return _digest(self.stored()) if edits else ""


class Editing(forms.BaseForm):
    """A form with `initial` values edits them, and its page sends back a digest of each.

    A field that its user left alone takes what is stored by now, so it undoes nobody's change. One
    that both changed gets an error, and a second Save then replaces the other's value.
    """

    bound_field_class = EditedField
    # False where `initial` only suggests values, and nothing stored is edited.
    edits = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.edits = self.edits and bool(self.initial)
        self.untouched: set[str] = set()

    def full_clean(self) -> None:
        clashes = self._merge() if self.is_bound and self.edits else []
        super().full_clean()
        for each in clashes:
            now = Truncator(_in_words(each.field, each.initial)).chars(300)
            self.add_error(each.name, "Someone else changed this while you were editing.")
            self.add_error(each.name, f"It is now: {now}")
            self.add_error(each.name, "Saving again replaces that with yours.")

    def _merge(self) -> list[EditedField]:
        data: Any = copy(self.data)
        clashes = []
        for each in cast(Iterable[EditedField], self):
            shown = data.get(SHOWN + each.html_name)
            if not shown or each.field.disabled:
                continue
            sent = _digest(_as_sent(each.field, each.data))
            if sent == shown:
                self.untouched.add(each.name)
                data.pop(each.html_name, None)
                if stored := each.stored():
                    data.setlist(each.html_name, stored)
            elif each.shown() not in (shown, sent):
                clashes.append(each)
        self.data = data
        return clashes

    def changes(self) -> dict[str, Any]:
        changed = [name for name in self.changed_data if name not in self.untouched]
        return {name: self.cleaned_data[name] for name in changed}

    def change_in_words(self, name: str) -> str:
        """With the old and new value, except for long text and URLs, which can hold secrets."""
        each, field = self[name], self.fields[name]
        if isinstance(field.widget, forms.Textarea | forms.PasswordInput | forms.URLInput):
            return f"{each.label} changed."
        old, new = (_in_words(field, value) for value in (each.initial, self.cleaned_data[name]))
        return f"{each.label}: {old} → {new}."

    def history(self) -> str:
        return " ".join(map(self.change_in_words, self.changes()))
