"""A real call from the dashboard, through the same checks and function as POST /execute."""

from typing import Any

from django import forms
from django.http import HttpRequest

from memory.api.execute import ExecuteRequest, build_call
from memory.execute import Executed, execute
from reliant import llm
from reliant.dashboard.access import READ_THREADS, may
from reliant.dashboard.executions import turns_shown
from reliant.dashboard.forms import CallerId, Form, LongText, posted, refusals_shown
from reliant.lib.masking import Masker
from reliant.projects.fields import validated
from schemas import log
from schemas.models import Execution, Schema, Status

_MEMORY = {"": None, "on": True, "off": False}


class PlaygroundForm(Form):
    edits = False

    prompt = LongText(rows=3, required=True)
    end_user_id = CallerId(
        required=False,
        help_text="With memory on, the run reads and adds to their thread. Empty uses no memory.",
    )
    external_id = CallerId(required=False, help_text="Empty is their default thread.")
    memory = forms.ChoiceField(
        required=False, choices=[("", "As the schema says"), ("on", "On"), ("off", "Off")]
    )
    provider = forms.ChoiceField(choices=[(name, name) for name in llm.PROVIDERS])
    model = forms.CharField()

    def clean(self) -> None:
        given = self.cleaned_data
        if given.get("end_user_id") == "" and (
            given.get("memory") == "on" or given.get("external_id")
        ):
            self.add_error("end_user_id", "Memory belongs to a person. Give any id to try it.")


def default_model() -> tuple[dict[str, str], str | None]:
    """The form's first model or, if the server has none, why not."""
    try:
        model = llm.default_model()
    except llm.ProviderError as error:
        return {}, str(error)
    return {"provider": model.provider, "model": model.name}, None


def run(request: HttpRequest, schema: Schema) -> dict[str, Any]:
    """The playground's form and, once it is sent, what the call gave."""
    initial, unconfigured = default_model()
    form = PlaygroundForm(posted(request), initial=initial)
    # A model repeats what it is shown, so running as a person is a way to read their memory.
    if not may(request, READ_THREADS):
        for name in ("end_user_id", "external_id", "memory"):
            del form.fields[name]
    context: dict[str, Any] = {"form": form, "unconfigured": unconfigured}
    if form.is_valid():
        with refusals_shown(form):
            context |= _call(schema, form.cleaned_data)
    return context


def _memory_note(executed: Executed, given: dict[str, Any]) -> str:
    """Why the next run will not know of this one."""
    if executed.stored:
        return ""
    if executed.shown is not None:
        succeeded = executed.status == Status.SUCCESS
        why = "its thread was deleted meanwhile" if succeeded else "only a success is"
        return f"This run was not remembered: {why}."
    if executed.opted_out:
        why = "this person has turned memory off"
    elif "end_user_id" not in given:
        why = "running as an end user needs permission to view threads"
    elif not given["end_user_id"]:
        why = "it names no end user"
    else:
        why = "memory is off for this run" if given["memory"] else "the schema has memory off"
    return f"This run used no memory: {why}."


def _call(schema: Schema, given: dict[str, Any]) -> dict[str, Any]:
    body = {
        **{name: value for name, value in given.items() if name != "memory"},
        "schema_id": schema.slug,
        "end_user_id": given.get("end_user_id") or None,
        "options": {"memory": _MEMORY[given.get("memory", "")]},
    }
    fields = validated(ExecuteRequest, body)
    executed = execute(build_call(schema.project_id, fields, fields["prompt"]))
    context: dict[str, Any] = {"executed": executed, "memory_note": _memory_note(executed, given)}
    # It is missing if its person was erased meanwhile.
    if execution := Execution.objects.filter(pk=executed.id).first():
        # From the call itself, since a project may keep no content in its log.
        execution.content = log.content("", None, None, executed.result.attempts, Masker(""))
        context |= {"execution": execution, "attempts": log.attempts_of(execution)}
        if execution.memory:
            context["shown"] = turns_shown(execution)
    return context
