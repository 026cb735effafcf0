import os
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from pals.legacy import tags
from pals.legacy.plan import write_plan
from pals.legacy.plan_run import apply_plan, read_plan
from pals.legacy.report import DRY_RUN
from reliant.projects.commands import ProjectCommand
from reliant.projects.models import Project

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t"}
FOR_APPLY = {
    "dry_run": "check the plan against the database, and change nothing",
    "delete_tags": "delete each tag whose memories are all decided on",
    "keep_shared": "do not make a tag one person's, even if all of it goes to them",
}


def _flag(option: str) -> str:
    return "--" + option.replace("_", "-")


class Command(ProjectCommand):
    help = "Migrate many legacy tags: write a plan as CSV, edit it, then apply it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        step = parser.add_mutually_exclusive_group(required=True)
        step.add_argument("--plan", metavar="FILE", type=Path, help="write a plan to a new file")
        step.add_argument("--apply", metavar="FILE", type=Path, help="apply a plan")
        writing = parser.add_argument_group("with --plan")
        writing.add_argument("--match", metavar="TEXT", help="only tags with this in their name")
        writing.add_argument("--separator", choices=SEPARATORS, default="comma")
        applying = parser.add_argument_group("with --apply")
        for option, meaning in FOR_APPLY.items():
            applying.add_argument(_flag(option), action="store_true", help=meaning)

    def handle(self, *args: Any, **options: Any) -> None:
        project = self.find_project(options["project"])
        step, foreign = ("plan", [*FOR_APPLY]) if options["plan"] else ("apply", ["match"])
        if misplaced := [option for option in foreign if options[option]]:
            raise CommandError(f"{_flag(misplaced[0])} does not go with --{step}.")
        path = Path(options[step])
        try:
            if step == "plan":
                self.write(project, path, options["match"], SEPARATORS[options["separator"]])
            else:
                self.apply(project, path, {option: options[option] for option in FOR_APPLY})
        except FileExistsError:
            raise CommandError(f"{path} exists, and may hold edits. Name a new file.") from None
        except OSError as error:
            raise CommandError(f"{path}: {error.strerror or error}.") from None

    def write(self, project: Project, path: Path, match: str | None, separator: str) -> None:
        chosen = tags.visible_tags().filter(project=project, name__icontains=match or "")
        # It holds personal text, so only its owner may read it. The mark tells Excel it is UTF-8.
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            with (
                open(descriptor, "w", encoding="utf-8-sig", newline="") as file,
                self.progress("Planning", "tags", chosen.count()) as progress,
            ):
                written = write_plan(project.pk, chosen, file, separator, progress.update)
        except BaseException:
            path.unlink()
            raise
        self.stdout.write(f"Wrote {written.rows:,} memories of {written.tags:,} tags to {path}.")
        self.stdout.write(
            f"Rows with an empty action, which need a decision: {written.undecided:,}"
        )
        self.stdout.write("Edit it, then run this command with --apply.")

    def apply(self, project: Project, path: Path, switches: dict[str, bool]) -> None:
        with read_plan(path) as plan, self.progress("Migrating", "tags", plan.tag_count) as bar:
            report = apply_plan(project.pk, plan, on_progress=bar.update, **switches)
        if switches["dry_run"]:
            self.stdout.write(DRY_RUN)
        self.stdout.write("\n".join(report.summary()))
        self.stdout.write(
            "For each migrated relationship, send participant_tags in place of memory_stores."
        )
