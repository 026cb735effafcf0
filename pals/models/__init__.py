from pals.models.conversations import Conversation
from pals.models.migrated import MigratedMemory
from pals.models.pal import Pal

__all__ = ["Conversation", "MigratedMemory", "Pal"]
