from argparse import ArgumentParser
from typing import Any

from reliant.privacy.commands import PersonCommand, checked_id
from reliant.privacy.consent import set_consent
from reliant.privacy.near_matches import near_matches
from reliant.privacy.receipts import Actor
from reliant.projects.people import find_person


class Command(PersonCommand):
    help = "Turn a person's memory off or on again, and leave a receipt."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--memory", required=True, type=str.lower, choices=["on", "off"])

    def handle(self, *, end_user_id: str, project: str | None, memory: str, **options: Any) -> None:
        project_id, identifier = self.find_project(project).pk, checked_id(end_user_id)
        known = find_person(project_id, identifier)
        receipt = set_consent(project_id, identifier, memory == "on", Actor.command("set_consent"))
        self.stdout.write(f"Memory is {memory} for them. Receipt: {receipt}")
        if known is None:
            near = ", ".join(repr(each.identifier) for each in near_matches(project_id, identifier))
            self.stdout.write(f"Nobody has used this id yet.{near and f' Similar ids: {near}.'}")
        elif memory == "off" and known.identifier:
            self.stdout.write("What is stored of them stays, unread. erase_user deletes it.")
