"""Every route, by subject, in the order in which a newcomer needs them."""

from reliant.reference.routes import (
    conversations,
    execute,
    figures,
    memory,
    pals,
    privacy,
    relay,
    schemas,
    service,
    stores,
    webhooks,
)

SUBJECTS = [
    schemas.SCHEMAS,
    execute.EXECUTE,
    relay.RELAY,
    memory.MEMORY,
    pals.PALS,
    conversations.CONVERSATIONS,
    stores.STORES,
    stores.TAGS,
    privacy.PRIVACY,
    figures.FIGURES,
    webhooks.WEBHOOKS,
    service.SERVICE,
]
