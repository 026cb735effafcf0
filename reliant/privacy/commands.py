"""What the privacy commands share."""

import sys
from argparse import ArgumentParser
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from django.core.management import CommandError
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from reliant.lib import sql, storage
from reliant.lib.sqlite import reading
from reliant.privacy.api import PersonRequest
from reliant.privacy.models import Action
from reliant.privacy.near_matches import near_matches
from reliant.privacy.receipts import receipts_for
from reliant.privacy.subjects import find_subject
from reliant.privacy.unattributed import NamedLeftover
from reliant.projects.commands import ProjectCommand
from reliant.projects.errors import NotFound
from reliant.projects.fields import validated
from reliant.projects.models import Project


def checked_id(identifier: str) -> str:
    return str(validated(PersonRequest, {"end_user_id": identifier})["end_user_id"])


class PersonCommand(ProjectCommand):
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("end_user_id", help="an end_user_id or a participant tag, exactly")
        super().add_arguments(parser)

    def find_project_of(self, identifier: str, name: str | None) -> Project:
        """The project, once it is certain that the id stands for someone in it."""
        project = self.find_project(name)
        try:
            find_subject(project.pk, checked_id(identifier))
        except NotFound:
            message = f"Nobody in {project} has this id, so nothing was done."
            if erased := receipts_for(project.pk, identifier).filter(action=Action.ERASE).first():
                message += f" They were erased on {erased.created_at:%Y-%m-%d}: receipt {erased}."
            if near := near_matches(project.pk, identifier):
                message += f" Similar ids: {', '.join(repr(each.identifier) for each in near)}."
            raise CommandError(message) from None
        return project


class ExportCommand(ProjectCommand):
    """Also works on a database that cannot be written to, such as a snapshot or a replica."""

    # Why it cannot be, if so.
    unwritable: str | None = None

    def add_output_argument(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "-o", "--output", metavar="FILE", type=Path, help="standard output if left out"
        )

    def execute(self, *args: Any, **options: Any) -> str | None:
        self.unwritable = storage.why_unwritable()
        if sql.POSTGRESQL or not self.unwritable:
            return super().execute(*args, **options)
        usual = dict(connection.settings_dict)
        try:
            with reading.read_only(storage.database_file()) as opening:
                connection.settings_dict.update(
                    NAME=opening.uri, OPTIONS={"init_command": opening.pragma}
                )
                return super().execute(*args, **options)
        except reading.Changed as error:
            raise CommandError(error) from error
        finally:
            connection.settings_dict.update(usual)

    def prepare(self) -> None:
        if not self.unwritable:
            super().prepare()
            return
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            raise CommandError(f"The database must first be migrated. {self.unwritable}")


def write_output(chunks: Iterable[bytes], path: Path | None) -> None:
    """A file appears whole or not at all, and only its owner can read it."""
    if path is None:
        sys.stdout.buffer.writelines(chunks)
        sys.stdout.buffer.flush()
        return
    try:
        if path.exists() and not path.is_file():
            raise CommandError(f"{path} is not a regular file.")
        with TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder) / path.name
            draft.touch(mode=0o600)
            with draft.open("wb") as file:
                file.writelines(chunks)
            draft.replace(path)
    except OSError as error:
        raise CommandError(
            f"Cannot write {path}: {error.strerror}. Name another with -o."
        ) from error


def describe_leftovers(heading: str, leftovers: list[NamedLeftover]) -> str:
    return "\n".join([heading, *map(_describe, leftovers)])


def _describe(leftover: NamedLeftover) -> str:
    name = f" {leftover['name']!r}" if leftover["name"] else ""
    return f"  {leftover['id']}{name}, memories: {leftover['memories']:,}. {leftover['advice']}"
