"""A project with two PALs, and short ways to fill its tags and to run the commands."""

import csv
from datetime import UTC, datetime
from io import StringIO

from django.core.management import call_command

from memory.models import ConversationThread, LearningState, MemoryStore, MemoryTag, TagMemory
from memory.wording import fingerprint
from pals import conversations, definitions
from pals.legacy import tags

CHARLIE, GLORIA = "p123456789ab", "p456789abcdef"
ANNAS = f"anna-{CHARLIE}"
SPRING = datetime(2025, 4, 1, 9, 30, tzinfo=UTC)


def run(*arguments):
    out = StringIO()
    call_command(*map(str, arguments), "--project", "shop", stdout=out, verbosity=0)
    return out.getvalue()


class World:
    def __init__(self, api, folder):
        self.project_id, self.folder = api.project.pk, folder
        self.pals = {
            pal_id: definitions.create_pal(
                self.project_id, {"public_id": pal_id, "system_prompt": "Be kind."}
            )
            for pal_id in (CHARLIE, GLORIA)
        }

    def tag(self, name):
        return tags.find_tag(self.project_id, name)

    def add(self, name, text):
        return tags.add_memory(self.project_id, name, text)

    def talk(self, name, by=None, pal=CHARLIE):
        opening = conversations.Opening(self.pals[pal], participant=by, tag_names=[name])
        return conversations.start_conversation(opening)

    def learn(self, name, text, by=None, pal=CHARLIE, **fields):
        """What a finished conversation leaves in a tag."""
        conversation = self.talk(name, by, pal)
        thread = conversation.thread
        said = thread.turns.create(input=text, output_is_text=True, created_at=SPRING)
        ConversationThread.objects.filter(pk=thread.pk).update(turn_count=1)
        thread.learnings.update(state=LearningState.DONE)
        tag = self.tag(name)
        memory = TagMemory.objects.create(
            **{"said_at": SPRING, **fields},
            bucket=tag,
            text=text,
            fingerprint=fingerprint(text),
            speaker_id=thread.end_user_id or tag.owner_id,
        )
        memory.sources.create(thread=thread, turn=said, quote=text, said_at=SPRING)
        return memory

    def fill_annas(self):
        self.learn(ANNAS, "Lives in Ghent", retired_at=SPRING)
        return self.learn(ANNAS, "Lives in Tartu"), self.add(ANNAS, "Allergic to nuts")

    def store(self, participant="anna", pal=CHARLIE):
        return MemoryStore.objects.get(end_user__identifier=participant, pal=self.pals[pal])

    def contents(self):
        """Each store's pins and current facts."""
        return {
            (store.end_user.identifier, store.pal.public_id): (
                [pin.text for pin in store.pins.all()],
                sorted(fact.text for fact in store.facts.filter(retired_at=None)),
            )
            for store in MemoryStore.objects.all()
        }

    def owner(self, name):
        return MemoryTag.objects.values_list("owner__identifier", flat=True).get(name=name)

    def migrate(self, name, *flags, to="anna", pal=CHARLIE):
        return run(
            "migrate_legacy_tag", name, "--pal", pal, "--participant", to, "--no-input", *flags
        )

    def plan(self, *flags):
        """The rows of a fresh plan. Its file is `self.path`."""
        self.path = self.folder / "plan.csv"
        self.path.unlink(missing_ok=True)
        run("migrate_legacy_tags", "--plan", self.path, *flags)
        with self.path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    def apply(self, rows=None, *flags, encoding="utf-8", title="", **dialect):
        if rows is not None:
            with self.path.open("w", encoding=encoding, errors="replace", newline="") as file:
                file.write(title)
                writer = csv.DictWriter(file, list(rows[0]), **dialect)
                writer.writeheader()
                writer.writerows(rows)
        return run("migrate_legacy_tags", "--apply", self.path, *flags)


ANNA_MIGRATED = {("anna", CHARLIE): (["Allergic to nuts"], ["Lives in Tartu"])}
