"""Migrating one legacy tag into one person's Memory Store, with a decision for each memory."""

from typing import Any

from django import forms
from django.http import HttpRequest

from pals.facts import visible_facts
from pals.legacy.proposals import Action, Proposal
from pals.legacy.single import migrate_tag, propose_tag, request_change
from pals.models import MemoryTag, Pal
from reliant.dashboard.access import may
from reliant.dashboard.forms import CallerId, Form, Switch, posted, refusals_shown
from reliant.lib.ids import digest
from reliant.projects.errors import Refusal

TO_MIGRATE = ("pals.change_memorytag", "pals.view_memorystore", "pals.change_memorystore")
# Django reads at most 1,000 fields of a form. The rest follow the choice for all the others.
MAX_LISTED = 200


class MigrationForm(Form):
    pal = forms.ModelChoiceField[Pal](Pal.objects.none(), label="PAL")
    participant = CallerId(help_text="Their participant tag from now on.")
    others = forms.ChoiceField(required=False, label="Memories that you leave undecided")
    keep_shared = Switch(
        label="Keep the tag shared",
        help_text="Otherwise a tag that goes whole to one person is erased with them.",
    )
    delete_tag = Switch(label="Delete the tag afterwards")


def _shown(proposal: Proposal) -> str:
    """Stands for the relationship whose defaults are on the screen."""
    return digest(f"{proposal.pal and proposal.pal.pk} {proposal.participant}")


def _decisions(request: HttpRequest, proposal: Proposal, others: str) -> dict[str, str]:
    chosen = {
        each.memory_id: request.POST.get(f"memory-{each.row.pk}")
        or (others if each.needs_decision else "")
        for each in proposal.memories
    }
    return {memory_id: action for memory_id, action in chosen.items() if action}


def _migrate(request: HttpRequest, proposal: Proposal, given: dict[str, Any]) -> dict[str, Any]:
    decisions = _decisions(request, proposal, given["others"])
    if Action.CONTEXT in decisions.values() and not may(request, "pals.change_pal"):
        raise Refusal("Adding to a PAL's context needs permission to edit PALs.")
    migrated = migrate_tag(
        proposal.tag,
        given["pal"],
        given["participant"],
        decisions,
        version=request.POST.get("version", ""),
        delete_tag=given.get("delete_tag", False),
        keep_shared=given["keep_shared"],
    )
    before, after = request_change(proposal.tag.name, given["pal"], given["participant"])
    return {"migrated": migrated, "before": before, "after": after}


def run(request: HttpRequest, tag: MemoryTag) -> dict[str, Any]:
    """The form and the proposal or, once it is carried out, what was `migrated`."""
    actions = [
        (action.value, action.label)
        for action in Action
        if action != Action.CONTEXT or may(request, "pals.change_pal")
    ]
    form = MigrationForm(posted(request))
    fields: Any = form.fields
    pals = tag.project.pals.filter(is_active=True)
    fields["pal"].queryset = pals.only("project", "public_id", "name").order_by("name")
    fields["others"].choices = [("", "Ask me about each"), *actions]
    if not may(request, "pals.delete_memorytag"):
        del fields["delete_tag"]
    proposal = None
    if form.is_valid():
        with refusals_shown(form):
            given = form.cleaned_data
            proposal = propose_tag(tag, given["pal"], given["participant"])
            # Whose tag it is decides the defaults, so other names than those shown are shown first.
            if request.POST.get("shown") == _shown(proposal) or not _has_defaults(proposal):
                return _migrate(request, proposal, given)
            raise Refusal("These are the defaults for this person and PAL. Check them, then go on.")
    proposal = proposal or propose_tag(tag, most=MAX_LISTED)
    form.initial = {"pal": proposal.pal, "participant": proposal.participant}
    listed = sorted(proposal.memories, key=lambda each: not each.needs_decision)[:MAX_LISTED]
    return {
        "form": form,
        "proposal": proposal,
        "shown": _shown(proposal),
        "actions": actions,
        "memories": [(each, request.POST.get(f"memory-{each.row.pk}")) for each in listed],
        "unlisted": visible_facts(tag).count() - len(listed),
    }


def _has_defaults(proposal: Proposal) -> bool:
    return any(each.default not in (None, Action.SKIP) for each in proposal.memories)
