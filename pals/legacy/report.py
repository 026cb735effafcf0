"""What a migration did, or why it did nothing."""

from dataclasses import dataclass, field

from reliant.projects.errors import Refusal

MAX_LISTED = 20
DRY_RUN = "Dry run: nothing was changed. This would happen."


@dataclass
class Remarks:
    """Counts any number of remarks, and keeps the first few."""

    count: int = 0
    first: list[str] = field(default_factory=list)

    def add(self, remark: str) -> None:
        self.count += 1
        if len(self.first) < MAX_LISTED:
            self.first.append(remark)

    def lines(self) -> list[str]:
        rest = self.count - len(self.first)
        return self.first + ([f"... and {rest:,} more."] if rest else [])


class MigrationRefused(Refusal):
    def __init__(self, problems: Remarks) -> None:
        self.problems = problems.lines()
        super().__init__("\n".join(["Nothing was migrated.", *self.problems]))


@dataclass
class Report:
    tags: int = 0
    stores_created: int = 0
    pinned: int = 0
    learned: int = 0
    context: int = 0
    # Copies made before, which now have the wording that their memory was corrected to.
    corrected: int = 0
    # Copies of one person's memories in the store of another.
    reassigned: int = 0
    # Migrated before, or in the same words as something that is there.
    already_there: int = 0
    # Facts migrated before, which the tag has retired since.
    retired: int = 0
    skipped: int = 0
    # Current memories that have no decision, and were never migrated.
    undecided: int = 0
    tags_deleted: int = 0
    notes: Remarks = field(default_factory=Remarks)
    problems: Remarks = field(default_factory=Remarks)

    def summary(self) -> list[str]:
        counts = {
            "Tags": self.tags,
            "Stores created": self.stores_created,
            "Pinned": self.pinned,
            "Learned": self.learned,
            "Added to a PAL's context": self.context,
            "Corrections brought over": self.corrected,
            "Given to a person whose memory it is not": self.reassigned,
            "Already there": self.already_there,
            "Retired in the store": self.retired,
            "Skipped": self.skipped,
            "Left in their tags, undecided": self.undecided,
            "Tags deleted": self.tags_deleted,
        }
        shown = [f"{label}: {n:,}" for label, n in counts.items() if n or label == "Tags"]
        return shown + self.notes.lines()
