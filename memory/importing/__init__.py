"""Brings existing history into threads and stores: all of it is checked before any is written."""

from memory.importing.staging import Staging
from memory.importing.writing import Imported, write_at_once, write_in_steps

__all__ = ["Imported", "Staging", "write_at_once", "write_in_steps"]
