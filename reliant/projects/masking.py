"""Which kinds of secret a project masks. A door on the hot path reads them with its scope."""

from reliant.lib import sql
from reliant.lib.masking import Masker, Maskers

_KINDS = "SELECT masked_kinds FROM projects_project WHERE id = %(project)s"


def _kinds(project_id: int) -> str:
    return str(sql.fetch(_KINDS, {"project": project_id})[0][0])


def masker_for(project_id: int) -> Masker:
    return Masker(_kinds(project_id))


def maskers_for(project_id: int) -> Maskers:
    return Maskers(_kinds(project_id))
