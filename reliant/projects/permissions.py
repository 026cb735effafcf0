"""What a key may do. Each handler names what it needs, or takes its view's, which is MANAGE."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, TypeVar

Handler = TypeVar("Handler", bound=Callable[..., Any])


class Permission(Enum):
    CALL_MODELS = auto()
    # Schemas, PALs and their figures.
    READ_SETUP = auto()
    # Add to anyone's memory, and read what a model would be shown of it. Whoever may call a model
    # as a person can already teach it, and have it repeat that.
    USE_MEMORY = auto()
    # Stored content, changes, deletion and privacy.
    MANAGE = auto()
    # The profile of the one person whom the key is bound to.
    OWN_MEMORY = auto()


PLAIN_KEY = frozenset({Permission.CALL_MODELS, Permission.READ_SETUP, Permission.USE_MEMORY})
MANAGING_KEY = PLAIN_KEY | {Permission.MANAGE}
BOUND_KEY = frozenset({Permission.OWN_MEMORY})


def needs(permission: Permission) -> Callable[[Handler], Handler]:
    def mark(handler: Handler) -> Handler:
        vars(handler)["needs"] = permission
        return handler

    return mark


def needed_by(view: Any, method: str) -> Permission:
    needed: Permission = getattr(getattr(view, method.lower(), None), "needs", view.needs)
    return needed


def why_refused(held: frozenset[Permission], needed: Permission) -> str:
    if held == BOUND_KEY:
        return "This key is bound to one person, and works only at /mcp."
    if needed is Permission.OWN_MEMORY:
        return "This route needs a key that is bound to one person: see create_key --end-user-id."
    return "This route needs a key with can_manage; this key can only call models and use memory."
