"""Moves legacy tags' memories into Memory Stores.

`propose_tag` and `migrate_tag` serve one relationship, and `plan` and `plan_run` any number. Both
end in `apply.apply_choices`, which alone writes the copies. `importing` brings tags from elsewhere.
"""

from pals.migration.proposals import Action, Proposal, ProposedMemory
from pals.migration.single import Migrated, migrate_tag, propose_tag, request_change

__all__ = [
    "Action",
    "Migrated",
    "Proposal",
    "ProposedMemory",
    "migrate_tag",
    "propose_tag",
    "request_change",
]
