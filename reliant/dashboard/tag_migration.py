"""Migrating one legacy tag into one person's Memory Store, with a decision for each memory."""

from functools import partial
from typing import Any, NamedTuple

from django import forms
from django.http import HttpRequest, HttpResponse

from memory.facts import visible_facts
from memory.models import MemoryTag
from pals.legacy.proposals import Action, Proposal, ProposedMemory
from pals.legacy.single import Migrated, migrate_tag, propose_tag, request_change
from pals.models import Pal
from reliant.dashboard.access import may
from reliant.dashboard.base import counted
from reliant.dashboard.confirmations import unanswered
from reliant.dashboard.forms import CallerId, Form, Switch, posted, refusals_shown
from reliant.dashboard.site import site
from reliant.lib.ids import digest
from reliant.projects.errors import Refusal

TO_MIGRATE = ("memory.change_memorytag", "memory.view_memorystore", "memory.change_memorystore")
# Django reads at most 1,000 fields of a form.
MAX_LISTED = 200


class Done(NamedTuple):
    migrated: Migrated
    # The request that starts the person's conversations.
    before: str
    after: str


class MigrationForm(Form):
    pal = forms.ModelChoiceField[Pal](Pal.objects.none(), label="PAL")
    participant = CallerId(help_text="Their participant tag from now on.")
    others = forms.ChoiceField(
        choices=[("", "Ask me about each"), *(c for c in Action.choices if c[0] != Action.CONTEXT)],
        required=False,
        label="Memories that you leave undecided",
        help_text="It never copies another person's memory. Pick such a memory by itself.",
    )
    keep_shared = Switch(
        label="Keep the tag shared",
        help_text="Otherwise a tag that goes whole to one person is erased with them.",
    )
    delete_tag = Switch(label="Delete the tag afterwards")


def _relationship(proposal: Proposal) -> str:
    """Stands for the relationship whose defaults are on the screen."""
    return digest(f"{proposal.pal and proposal.pal.pk} {proposal.participant}")


def _decisions(request: HttpRequest, proposal: Proposal, others: str) -> dict[str, str]:
    listed = {
        each.memory_id: request.POST[field]
        for each in proposal.memories
        if (field := f"memory-{each.row.pk}") in request.POST
    }
    decisions = {memory_id: action for memory_id, action in listed.items() if action}
    if Action.CONTEXT in decisions.values() and not may(request, "pals.change_pal"):
        raise Refusal("Adding to a PAL's context needs permission to edit PALs.")
    undecided = sum(
        _awaits_choice(proposal, each) and each.memory_id not in decisions
        for each in proposal.memories
        # Skipping what is not listed would, in their own tag, let it be deleted unseen.
        if proposal.is_theirs or each.memory_id in listed
    )
    if undecided and not others:
        raise Refusal(
            f"Nothing was migrated: you left {counted(undecided, 'memory', 'memories')} undecided. "
            "Decide on each, or make one choice for them all."
        )
    return {**proposal.decide_rest(Action(others or Action.SKIP), listed), **decisions}


def _awaits_choice(proposal: Proposal, memory: ProposedMemory) -> bool:
    """Another person's memory stays in the tag unless it is picked."""
    return memory.needs_decision and not proposal.is_anothers(memory)


def _migrate(
    request: HttpRequest, proposal: Proposal, given: dict[str, Any]
) -> Done | HttpResponse:
    """Asks first, with the counts of a dry run."""
    tag, pal, participant = proposal.tag, given["pal"], given["participant"]
    decisions = _decisions(request, proposal, given["others"])
    migrate = partial(
        migrate_tag,
        tag,
        pal,
        participant,
        decisions,
        version=request.POST.get("version", ""),
        delete_tag=given.get("delete_tag", False),
        keep_shared=given["keep_shared"],
    )
    report, copies = migrate(dry_run=True).report, proposal.copies_by_person(decisions)
    warning = "Whatever is copied to a store is shown to the model in that person's conversations."
    if report.tags_deleted:
        warning += (
            " The tag is then deleted, with the memories that you skip. This cannot be undone."
        )
    return unanswered(
        request,
        rows=[*copies.items(), *report.summary()],
        template="tag_migration_confirm",
        title="Migrate this tag?",
        proposal=proposal,
        copies=copies.most_common(),
        report=report,
        warning=warning,
        button="Migrate and delete the tag" if report.tags_deleted else "Migrate",
        back=request.path,
    ) or Done(migrate(), *request_change(tag.name, pal, participant))


def run(request: HttpRequest, tag: MemoryTag) -> Done | HttpResponse:
    form = MigrationForm(posted(request))
    fields: Any = form.fields
    pals = tag.project.pals.filter(is_active=True)
    fields["pal"].queryset = pals.only("project", "public_id", "name").order_by("name")
    if not may(request, "memory.delete_memorytag"):
        del fields["delete_tag"]
    pal, participant, is_new = None, "", False
    if form.is_valid():
        with refusals_shown(form):
            proposal = propose_tag(tag, form.cleaned_data["pal"], form.cleaned_data["participant"])
            pal, participant = proposal.pal, proposal.participant
            # The person and PAL decide the defaults, so a change to either is shown first.
            if not (is_new := request.POST.get("relationship") != _relationship(proposal)):
                return _migrate(request, proposal, form.cleaned_data)
    proposal = propose_tag(tag, pal, participant, most=MAX_LISTED)
    form.initial = {"pal": proposal.pal, "participant": proposal.participant}
    listed = sorted(
        proposal.memories,
        key=lambda each: (not _awaits_choice(proposal, each), not each.corrected, each.migrated),
    )
    return site.render(
        request,
        "tag_migration",
        title="Migrate a tag",
        row=tag,
        form=form,
        proposal=proposal,
        relationship=_relationship(proposal),
        is_new=is_new,
        actions=[a for a in Action if a != Action.CONTEXT or may(request, "pals.change_pal")],
        memories=[(each, request.POST.get(f"memory-{each.row.pk}")) for each in listed],
        of_others={
            each.row.pk for each in listed if proposal.participant and proposal.is_anothers(each)
        },
        unlisted=visible_facts(tag).count() - len(listed),
    )
