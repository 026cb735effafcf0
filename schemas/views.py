from typing import Any

from django.db.models import F, Prefetch, QuerySet
from django.http import HttpResponseBase
from rest_framework.request import Request
from rest_framework.response import Response

from reliant.projects.api import ProjectView, takes
from reliant.projects.errors import NotFound
from reliant.projects.fields import Fields, present
from reliant.projects.paging import Rows, ids_of, list_reply, paginate
from reliant.projects.people import find_person
from reliant.projects.permissions import Permission, needs
from schemas import log, serializers, versions
from schemas.metrics.listing import Log
from schemas.models import Execution, SchemaVersion

# The schema routes spell this label differently from the execute routes.
INVALID = "Validation error"


def _version_rows() -> Rows:
    large = ("description", "definition", "system_prompt", "examples", "safe_fallback")
    return Rows(SchemaVersion.objects.select_related("schema"), large)


class SchemasView(ProjectView):
    @needs(Permission.READ_SETUP)
    def get(self, request: Request) -> HttpResponseBase:
        """The latest version of each schema, newest first."""
        latest = versions.active_versions(self.project_id).filter(schema__latest=F("pk"))
        ids = ids_of(latest.order_by("-created_at"))
        return list_reply(serializers.SchemaList, "schemas", _version_rows(), ids)

    @takes(body=serializers.NewSchema, error=INVALID)
    def post(self, request: Request, body: Fields) -> Response:
        """Create a schema. A slug that is in use makes that schema's next version."""
        version = versions.create_schema(self.project_id, body)
        return Response(present(serializers.SchemaSerializer, version), status=201)


class SchemaView(ProjectView):
    @needs(Permission.READ_SETUP)
    def get(self, request: Request, schema_id: str) -> Response:
        """The version with this id, or the latest for a slug."""
        version = versions.find_version(self.project_id, schema_id)
        return Response(present(serializers.SchemaSerializer, version))

    @takes(body=serializers.SchemaChanges, error=INVALID)
    def put(self, request: Request, schema_id: str, body: Fields) -> Response:
        """Make the next version, with a new id. Changing only memory settings makes none."""
        base = versions.find_version(self.project_id, schema_id)
        version = versions.update_schema(base, body, pinned=base.public_id == schema_id)
        return Response(present(serializers.SchemaSerializer, version))

    def delete(self, request: Request, schema_id: str) -> Response:
        """Deactivate every version. The schema's memory stays, to be read, exported or erased."""
        versions.delete_schema(versions.find_version(self.project_id, schema_id).schema)
        return Response({"success": True, "message": "Schema deleted."})


class VersionsView(ProjectView):
    @needs(Permission.READ_SETUP)
    def get(self, request: Request, schema_id: str) -> HttpResponseBase:
        """Every version of a schema, highest first."""
        schema = versions.find_version(self.project_id, schema_id).schema
        ids = ids_of(schema.versions.order_by("-number"))
        return list_reply(serializers.VersionList, "versions", _version_rows(), ids)


def _executions() -> QuerySet[Any]:
    """Those of a person who is being erased are about to be deleted, and must not be shown."""
    labels = Prefetch("version", versions.labels_only())
    found = Execution.objects.prefetch_related(labels, "version__schema")
    return found.alias(erased_at=F("end_user__erased_at")).filter(erased_at=None)


def _find_execution(project_id: int, execution_id: str) -> Execution:
    execution: Execution | None = _executions().filter(project=project_id, pk=execution_id).first()
    if execution is None:
        raise NotFound("Execution")
    return execution


class ExecutionsView(ProjectView):
    @takes(query=serializers.ExecutionQuery)
    def get(self, request: Request, query: Fields) -> HttpResponseBase:
        """The execution log, newest first."""
        filters: dict[str, Any] = {} if query["kind"] == "all" else {"kind": query["kind"]}
        if "status" in query:
            filters["status"] = query["status"]
        if "schema_id" in query:
            named = versions.versions_named(self.project_id, query["schema_id"])
            filters["version_id__in"] = list(named)
        if "end_user_id" in query:
            person = find_person(self.project_id, query["end_user_id"])
            # The person implies the project, and without it SQLite picks the right index.
            theirs = Execution.objects.filter(end_user__in=[person] if person else [], **filters)
            ids, pagination = paginate(theirs.order_by("-created_at", "-id"), query)
        else:
            whole = Log(project=self.project_id, **filters)
            ids, pagination = paginate(
                Execution.objects.none(), query, total=whole.total, ids_between=whole.ids
            )
        rows = Rows(_executions(), large=("content",))
        return list_reply(serializers.ExecutionList, "executions", rows, ids, pagination=pagination)


class ExecutionView(ProjectView):
    def get(self, request: Request, execution_id: str) -> Response:
        """One execution, with every attempt, its errors and its tokens."""
        execution = _find_execution(self.project_id, execution_id)
        return Response(present(serializers.ExecutionSerializer, execution))


class ExecutionContentView(ProjectView):
    def delete(self, request: Request, execution_id: str) -> Response:
        """Delete an execution's prompt, output and errors, and its stored idempotent reply."""
        log.delete_content(_find_execution(self.project_id, execution_id))
        return Response(status=204)
