"""The OpenAPI document."""

import re
from importlib.resources import files
from typing import Any

from django.urls import URLPattern, path, resolve
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.settings import patched_settings

import reliant
from reliant.projects.api import PublicView
from reliant.reference.inspector import SECURITY_SCHEMES, RouteInspector
from reliant.reference.route import Route
from reliant.reference.routes import SUBJECTS


def _described(route: Route, subject: str) -> URLPattern:
    """A stand-in for the view that serves the route, which is itself left untouched."""
    view = getattr(resolve(route.path).func, "cls", PublicView)
    method = route.method.lower()
    members = {
        "schema": RouteInspector(route, subject),
        "http_method_names": [method],
        method: getattr(view, method, PublicView.options),
    }
    stand_in: type[PublicView] = type(view.__name__, (view,), members)
    return path(re.sub(r"{(\w+)}", r"<str:\1>", route.path[1:]), stand_in.as_view())


def build() -> dict[str, Any]:
    patterns = [_described(route, subject.name) for subject in SUBJECTS for route in subject.routes]
    options = {
        "OAS_VERSION": "3.1.0",
        "TITLE": "Reliant",
        "VERSION": reliant.__version__,
        "DESCRIPTION": files(__package__).joinpath("introduction.md").read_text("utf-8"),
        "TAGS": [{"name": each.name, "description": each.description} for each in SUBJECTS],
        "APPEND_COMPONENTS": {"securitySchemes": SECURITY_SCHEMES},
        "COMPONENT_SPLIT_REQUEST": True,
        "COMPONENT_SPLIT_PATCH": False,
        "ENUM_GENERATE_CHOICE_DESCRIPTION": False,
        # Choices stay where they are used: several different sets are called `status`.
        "POSTPROCESSING_HOOKS": ["drf_spectacular.hooks.postprocess_schema_enum_id_removal"],
        "SORT_OPERATIONS": False,
        "SORT_OPERATION_PARAMETERS": False,
    }
    with patched_settings(options):
        generator = SchemaGenerator(patterns=patterns)  # type: ignore[no-untyped-call]
        return dict(generator.get_schema(public=True))  # type: ignore[no-untyped-call]
