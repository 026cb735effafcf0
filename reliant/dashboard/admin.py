"""Django imports this module, and importing each subject registers its pages."""

from reliant.dashboard import (  # noqa: F401
    conversations,
    executions,
    keys,
    pals,
    people,
    projects,
    receipts,
    schemas,
    staff,
    stores,
    tags,
    threads,
    webhooks,
)
