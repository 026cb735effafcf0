import shlex
from argparse import ArgumentParser, FileType
from collections.abc import Iterator
from contextlib import ExitStack, closing
from datetime import timedelta
from io import BufferedReader
from typing import Any

from django.core.management import CommandError

from memory.importing import Imported, Staging, exports, write_at_once, write_in_steps
from memory.importing.facts import Outcome
from memory.importing.formats import FORMATS
from memory.importing.formats.files import documents, format_of
from memory.importing.formats.records import Reading, Record
from memory.serializers import ImportLine, ImportThreadLine
from reliant.lib import jsonlines
from reliant.lib.masking import in_words
from reliant.privacy import importing
from reliant.privacy.consent import set_consent
from reliant.privacy.receipts import Actor
from reliant.privacy.restoring import Restoring
from reliant.projects.commands import ProjectCommand
from reliant.projects.errors import NotFound, Refusal
from reliant.projects.fields import validated
from reliant.projects.models import Project
from reliant.projects.people import is_opted_out

OWN_EXPORT = "reliant"
_FACT_OUTCOMES = {
    Outcome.RETIRED: "facts became history, as they now are in the export.",
    Outcome.NO_ROOM: "pins were left out: their store is full.",
    Outcome.DROPPED: (
        "facts were left out: their person has turned memory off or was erased, "
        "or their tag is not theirs."
    ),
}


class Command(ProjectCommand):
    help = (
        "Add past turns from JSON Lines, a person's export, or another product's export. "
        "Running it again adds only what is new."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        add = parser.add_argument
        add("files", metavar="FILE", nargs="+", type=FileType("rb"), help="- reads stdin")
        add("--from", dest="source", type=str.lower, choices=[*FORMATS, OWN_EXPORT])
        add("--end-user-id", metavar="ID", help="with --from, for records that name no person")
        add("--external-id", metavar="ID", help="with --from, the chat that takes the turns")
        add("--schema", metavar="ID", help="for lines that have no schema_id")
        learning = parser.add_mutually_exclusive_group().add_argument
        learning("--learn", action="store_true", help="with --from, have a model learn the turns")
        learning("--recall-only", action="store_true", help="learn nothing, whatever the schema")
        add("--again", action="store_true", help="bring back what was imported and then deleted")
        add("--dry-run", action="store_true", help="check the files, write nothing")
        add(
            "--atomic",
            action="store_true",
            help="write in one transaction, while these people's calls wait (on SQLite, all calls)",
        )

    def handle(self, *args: Any, files: list[BufferedReader], **options: Any) -> None:
        with ExitStack() as stack:
            for file in files:
                stack.enter_context(file)
            project = self.find_project(options["project"])
            source = _settle_format(files, options)
            recall_only = options["recall_only"] or bool(source and not options["learn"])
            staging = stack.enter_context(closing(Staging(project.pk, recall_only=recall_only)))
            try:
                reading = self.stage(files, staging, source, options)
            except Refusal as refusal:
                raise CommandError(f"Nothing was imported. {refusal.message}") from None
            remarks = list(_remarks(project, staging, reading))
            if not (staging.turn_count or staging.fact_count or reading.present):
                raise CommandError("\n".join(["The file holds no turns or facts.", *remarks]))
            result = None if options["dry_run"] else self.write(staging, options)
            # Only now, or their own export would be left out.
            for identifier in sorted(reading.opted_out) if result else ():
                if not is_opted_out(project.pk, identifier):
                    set_consent(project.pk, identifier, False, Actor.command("import_history"))
            lines = _summary(staging, result, reading.present) if result else _checked(staging)
            for line in (*lines, *_cost(staging, result, source), *remarks):
                self.stdout.write(line)

    def write(self, staging: Staging, options: dict[str, Any]) -> Imported:
        write = write_at_once if options["atomic"] else write_in_steps
        places, total = Restoring(staging.project_id), staging.turn_count
        try:
            with self.progress("Writing", "records", total + staging.fact_count) as progress:
                return write(staging, progress.update, places, again=options["again"])
        except BaseException:
            if not options["atomic"]:
                self.stderr.write("Stopped part-way. Run the same command again to add the rest.")
            raise

    def stage(
        self, files: list[BufferedReader], staging: Staging, source: str, options: dict[str, Any]
    ) -> Reading:
        if not source:
            for file in files:
                try:
                    self.stage_lines(file, staging, options["schema"])
                except jsonlines.BadLine as fault:
                    raise Refusal(f"{file.name}: {fault}" if files[1:] else str(fault)) from None
            return Reading([])
        given = Record({name: options[name] for name in ("end_user_id", "external_id")}, "Options")
        with self.progress("Checking", "bytes") as progress:
            progress.unit_scale = True
            reading = Reading(documents(files, progress.update), given.id("end_user_id"))
            if source == OWN_EXPORT:
                importing.stage(staging, reading)
            else:
                found = FORMATS[source].read(reading)
                exports.stage(staging, found, reading, given.id("external_id"))
        return reading

    def stage_lines(self, file: BufferedReader, staging: Staging, schema_id: str | None) -> None:
        with self.progress("Checking", "turns") as progress:
            for line, record in jsonlines.records(file):
                if schema_id:
                    record.setdefault("schema_id", schema_id)
                try:
                    staging.add(
                        validated(ImportThreadLine if "turns" in record else ImportLine, record)
                    )
                except NotFound:
                    problem = f"This project has no schema {record['schema_id']!r}."
                    raise jsonlines.BadLine(line, problem) from None
                except Refusal as refusal:
                    raise jsonlines.BadLine(line, refusal.message) from None
                progress.update(staging.turn_count - progress.n)


def _settle_format(files: list[BufferedReader], options: dict[str, Any]) -> str:
    """Empty for lines of turns. Refuses a file of another format, and options that do nothing."""
    found = [format_of(file) for file in files]
    source: str = options["source"] or (OWN_EXPORT if OWN_EXPORT in found else "")
    for file, its_format in zip(files, found, strict=True):
        # Several formats have a role and content, so those alone rule none out.
        if its_format in (None, source) or (its_format == "openai" and source == "zep"):
            continue
        command = ["import_history", str(file.name).replace("<stdin>", "-"), "--from", its_format]
        label = "a person's export"
        if known := FORMATS.get(its_format or ""):
            label = known.label
            if options["end_user_id"] or not known.names_people:
                command += ["--end-user-id", options["end_user_id"] or "ID"]
        raise CommandError(
            f"Nothing was imported. {file.name} is {label}. Use: {shlex.join(map(str, command))}"
        )
    unused = {"": ["end_user_id", "external_id", "learn", "again"]}
    unused[OWN_EXPORT] = ["schema", "external_id", "learn"]
    for name in unused.get(source, ["schema"]):
        if options[name]:
            where = f"with --from {source}" if source else "without --from"
            raise CommandError(f"--{name.replace('_', '-')} does not apply {where}.")
    return source


def _cut(staging: Staging) -> str:
    return f"{staging.truncated_count:,} too long to keep whole"


def _checked(staging: Staging) -> Iterator[str]:
    facts = f" and {staging.fact_count:,} facts" if staging.fact_count else ""
    people = staging.people_count()
    yield (
        f"Checked {staging.turn_count:,} turns{facts} of {people:,} "
        f"{'person' if people == 1 else 'people'}; {_cut(staging)}. Nothing written."
    )


def _summary(staging: Staging, result: Imported, present: int) -> Iterator[str]:
    if staging.turn_count or present:
        yield (
            f"Imported {result.imported:,} turns into {result.threads:,} threads; "
            f"{result.skipped + present:,} already there or deleted since; {_cut(staging)}."
        )
    if result.dropped:
        yield (
            f"Left out {result.dropped:,} turns: their person has turned memory off, "
            "or was erased or lost the thread during the import."
        )
    if staging.fact_count:
        yield (
            f"Imported {result.facts[Outcome.ADDED]:,} facts; "
            f"{result.facts[Outcome.KNOWN]:,} already there, or deleted or corrected since."
        )
    for outcome, words in _FACT_OUTCOMES.items():
        if count := result.facts[outcome]:
            yield f"{count:,} {words}"


def _cost(staging: Staging, result: Imported | None, source: str) -> Iterator[str]:
    if turns := result.to_learn if result else staging.to_learn_count:
        calls = max(2, staging.model_calls() * turns // staging.to_learn_count)
        cost = f"about {calls:,} calls to the model that learns, which its provider may bill"
        if result:
            yield f"Queued {turns:,} turns to be learned into profiles: {cost}."
        else:
            yield f"Learning {turns:,} turns would take {cost}. --recall-only asks for none."
    elif source in FORMATS and staging.turn_count and staging.recall_only:
        yield (
            "The turns are for recall only, and no model is asked to learn them. "
            "To have facts learned too, give --learn when first importing them."
        )


def _remarks(project: Project, staging: Staging, reading: Reading) -> Iterator[str]:
    for what, count in (+reading.skipped).most_common():
        yield f"Skipped {what}: {count:,}."
    yield from sorted(reading.notes)
    if reading.opted_out:
        yield f"People whose memory stays off, as in their export: {len(reading.opted_out):,}."
    if masked := staging.maskers.counts:
        yield f"Secrets masked: {in_words(masked)}."
    days = project.memory_retention_days
    if days and (old := staging.count_before(staging.started_at - timedelta(days=days))):
        yield f"{old:,} turns are older than the project's {days:,} days, and will be deleted."
