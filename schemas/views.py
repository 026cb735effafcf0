from typing import Any

from django.db.models import F, QuerySet
from rest_framework.request import Request
from rest_framework.response import Response

from reliant.projects.api import ProjectView
from reliant.projects.errors import NotFound
from reliant.projects.fields import present, validated
from reliant.projects.paging import paginate
from schemas import serializers, versions
from schemas.metrics.listing import Log
from schemas.models import Execution

# The schema routes spell this label differently from the execute routes.
INVALID = "Validation error"


class SchemasView(ProjectView):
    any_key = ("GET",)

    def get(self, request: Request) -> Response:
        """The latest version of each schema, newest first."""
        latest = versions.active_versions(self.project_id).filter(schema__latest=F("pk"))
        return Response(
            present(serializers.SchemaList, {"schemas": latest.order_by("-created_at")})
        )

    def post(self, request: Request) -> Response:
        """Create a schema. A slug that is in use makes that schema's next version."""
        fields = validated(serializers.NewSchema, request.data, error=INVALID)
        version = versions.create_schema(self.project_id, fields)
        return Response(present(serializers.SchemaSerializer, version), status=201)


class SchemaView(ProjectView):
    any_key = ("GET",)

    def get(self, request: Request, schema_id: str) -> Response:
        """The version with this id, or the latest for a slug."""
        version = versions.find_version(self.project_id, schema_id)
        return Response(present(serializers.SchemaSerializer, version))

    def put(self, request: Request, schema_id: str) -> Response:
        """Make the next version, with a new id. Changing only memory settings makes none."""
        base = versions.find_version(self.project_id, schema_id)
        changes = validated(serializers.SchemaChanges, request.data, error=INVALID)
        return Response(
            present(serializers.SchemaSerializer, versions.update_schema(base, changes))
        )

    def delete(self, request: Request, schema_id: str) -> Response:
        """Deactivate every version. The schema's memory stays, to be read, exported or erased."""
        versions.delete_schema(versions.find_version(self.project_id, schema_id).schema)
        return Response({"success": True, "message": "Schema deleted."})


class VersionsView(ProjectView):
    any_key = ("GET",)

    def get(self, request: Request, schema_id: str) -> Response:
        """Every version of a schema, highest first."""
        schema = versions.find_version(self.project_id, schema_id).schema
        found = schema.versions.order_by("-number")
        return Response(present(serializers.VersionList, {"versions": found}))


def _executions(project_id: int) -> QuerySet[Any]:
    """Those with `erased_at` are about to be deleted, and must not be shown."""
    found = Execution.objects.filter(project_id=project_id).prefetch_related("version__schema")
    return found.annotate(erased_at=F("end_user__erased_at"))


class ExecutionsView(ProjectView):
    def get(self, request: Request) -> Response:
        """The execution log, newest first."""
        query = validated(serializers.ExecutionQuery, request.query_params)
        filters: dict[str, Any] = {"project": self.project_id}
        if status := query.get("status"):
            filters["status"] = status
        if schema_id := query.get("schema_id"):
            filters["version_id__in"] = list(versions.versions_named(self.project_id, schema_id))
        log = Log(**filters)
        page, pagination = paginate(
            _executions(self.project_id), query, total=log.total, ids_between=log.ids
        )
        shown = [execution for execution in page if not execution.erased_at]
        listing = {"executions": shown, "pagination": pagination}
        return Response(present(serializers.ExecutionList, listing))


class ExecutionView(ProjectView):
    def get(self, request: Request, execution_id: str) -> Response:
        """One execution, with every attempt, its errors and its tokens."""
        execution = _executions(self.project_id).filter(pk=execution_id, erased_at=None).first()
        if execution is None:
            raise NotFound("Execution")
        return Response(present(serializers.ExecutionSerializer, execution))
