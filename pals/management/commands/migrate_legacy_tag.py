import sys
from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from pals import definitions
from pals.legacy import tags
from pals.legacy.cells import printable
from pals.legacy.proposals import Action, Proposal, ProposedMemory
from pals.legacy.report import DRY_RUN, MigrationRefused
from pals.legacy.single import check_participant, migrate_tag, propose_tag, request_change
from reliant.lib.text import encodable
from reliant.projects.commands import ProjectCommand

FLAGS = {
    Action.PINNED: "--pin",
    Action.LEARNED: "--learn",
    Action.CONTEXT: "--context",
    Action.SKIP: "--skip",
}
BY_FLAG = (
    "Decide with --pin, --learn, --context or --skip and memory ids, or on a terminal. "
    "--learn-overflow keeps whatever cannot be pinned as a learned fact."
)


class Command(ProjectCommand):
    help = "Copy one legacy tag's memories into the Memory Store of one PAL and participant."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("tag", metavar="TAG")
        parser.add_argument("--pal", metavar="ID", help="needed unless the tag shows it")
        parser.add_argument("--participant", metavar="TAG", help="needed unless the tag shows it")
        for action, flag in FLAGS.items():
            parser.add_argument(
                flag,
                dest=action.value,
                action="extend",
                nargs="+",
                metavar="MEMORY_ID",
                help=action.label.lower().replace("pal", "PAL"),
            )
        switches = {
            "--learn-overflow": "keep what is past the limits on pins as learned facts",
            "--skip-rest": "skip the other memories of a tag that is not this participant's",
            "--keep-shared": "do not make the tag theirs, even if all of it goes to them",
            "--delete-tag": "delete the tag afterwards",
            "--dry-run": "show what would happen, and change nothing",
        }
        for flag, meaning in switches.items():
            parser.add_argument(flag, action="store_true", help=meaning)
        parser.add_argument(
            "--no-input", "--noinput", action="store_false", dest="interactive", help="ask nothing"
        )

    def handle(self, *args: Any, **options: Any) -> None:
        project = self.find_project(options["project"])
        tag = tags.find_tag(project.pk, encodable(options["tag"]))
        if tag is None:
            raise CommandError(f"Project {project} has no legacy tag {options['tag']!r}.")
        if options["participant"] is not None:
            check_participant(options["participant"])
        named = None if options["pal"] is None else definitions.find_pal(project.pk, options["pal"])
        proposal = propose_tag(tag, named, options["participant"] or "")
        pal, participant = proposal.pal, proposal.participant
        if pal is None or not participant:
            raise CommandError("The tag does not show whose it is. Give --pal and --participant.")

        self.say(f"Tag {tag.name} -> PAL {pal.public_id}, participant {participant}")
        if not proposal.is_theirs:
            self.say("The tag is not shown to be theirs alone, so each memory needs a decision.")
        decisions = self.decided_by_flags(proposal, options)
        asking = options["interactive"] and sys.stdin.isatty()
        for memory in proposal.memories:
            self.show(memory, decisions.get(memory.memory_id) or memory.default)
            if asking and not memory.migrated and memory.memory_id not in decisions:
                decisions[memory.memory_id] = self.choose(memory.default)
        self.say("")
        for person, count in proposal.copies_by_person(decisions).most_common():
            self.say(f"To copy, of {person or 'nobody named'}: {count:,}")
        if asking and not options["dry_run"]:
            question = "Migrate, and delete the tag?" if options["delete_tag"] else "Migrate?"
            if self.ask(f"\n{question} [y/N] ") not in ("y", "yes"):
                raise CommandError("Nothing was migrated.")

        try:
            migrated = migrate_tag(
                tag,
                pal,
                participant,
                decisions,
                version=proposal.version if asking else None,
                delete_tag=options["delete_tag"],
                keep_shared=options["keep_shared"],
                dry_run=options["dry_run"],
            )
        except MigrationRefused as refusal:
            if any(m.needs_decision and m.memory_id not in decisions for m in proposal.memories):
                raise CommandError(f"{refusal.message}\n{BY_FLAG}") from refusal
            raise

        self.say("")
        self.say(DRY_RUN if options["dry_run"] else f"Memory store: {migrated.store.pk}")
        self.say(*migrated.report.summary(), "")
        before, after = request_change(tag.name, pal, participant)
        self.say("In POST /v2/conversations, replace", f"  {before}", "with", f"  {after}")
        self.say("Never send memory_stores and participant_tags together.")

    def decided_by_flags(self, proposal: Proposal, options: dict[str, Any]) -> dict[str, Action]:
        decisions: dict[str, Action] = {}
        for action in Action:
            for memory_id in options[action.value] or ():
                if decisions.setdefault(memory_id, action) != action:
                    flags = f"{FLAGS[decisions[memory_id]]} and {FLAGS[action]}"
                    raise CommandError(f"Memory {memory_id!r} is under both {flags}.")
        for memory in proposal.memories:
            if memory.overflows and options["learn_overflow"]:
                decisions.setdefault(memory.memory_id, Action.LEARNED)
            elif memory.needs_decision and not memory.overflows and options["skip_rest"]:
                decisions.setdefault(memory.memory_id, Action.SKIP)
        return decisions

    def say(self, *lines: str) -> None:
        for line in lines:
            self.stdout.write(printable(line))

    def show(self, memory: ProposedMemory, action: Action | None) -> None:
        speaker = f", said by {memory.speaker}" if memory.speaker else ""
        self.say(
            "",
            f"{memory.memory_id}  {memory.kind}, {memory.said_at.date()}{speaker}",
            f"  {memory.text}",
            f"  -> {action or 'needs a decision'}. {memory.note}".rstrip(),
        )

    def choose(self, default: Action | None) -> Action:
        prompt = "  [p]inned, [l]earned, PAL [c]ontext or [s]kip"
        while True:
            answer = self.ask(f"{prompt} (Enter: {default})? " if default else f"{prompt}? ")
            if default and not answer:
                return default
            for action in Action:
                if answer and action.startswith(answer):
                    return action

    def ask(self, prompt: str) -> str:
        self.stdout.flush()
        try:
            return input(prompt).strip().lower()
        except (EOFError, KeyboardInterrupt):
            raise CommandError("Stopped. Nothing was migrated.") from None
