"""The admin site: the menu, and what is answered when a page cannot be. It imports no page."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from django.contrib import admin, messages
from django.contrib.admin.exceptions import DisallowedModelAdminLookup
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, URLResolver, reverse

from reliant.dashboard.navigation import menu
from reliant.projects.errors import Refusal

# Stock views that no page here uses, and that would answer without looking at the project.
_UNUSED = ("autocomplete", "view_on_site")


def _sign_in_again(request: HttpRequest) -> HttpResponse:
    """Then back to the page that the form was on, since what it was sent to may be no page."""
    messages.warning(request, "You had been signed out, so that was not done.")
    page = request.headers.get("Referer", "").removeprefix(request.build_absolute_uri("/")[:-1])
    ours = page.startswith(reverse("admin:index"))
    return redirect_to_login(page if ours else request.get_full_path(), reverse("admin:login"))


class Dashboard(admin.AdminSite):
    site_title = site_header = "Reliant"
    enable_nav_sidebar = False

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        signed_in = self.has_permission(request)
        return {"has_permission": signed_in, **(menu(request) if signed_in else {})}

    def render(
        self, request: HttpRequest, template: str, *, status: int = 200, **context: Any
    ) -> TemplateResponse:
        context = {**self.each_context(request), **context}
        return TemplateResponse(request, f"dashboard/{template}.html", context, status=status)

    def admin_view(self, view: Callable[..., Any], cacheable: bool = False) -> Any:
        """Nothing is cached, and a refusal is a page of the dashboard's own."""

        @wraps(view)
        def answer(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
            try:
                return view(request, *args, **kwargs)
            except Http404:
                status, title = 404, "Not found"
                text = "This was deleted or erased, or it is not in a project of yours."
            except PermissionDenied:
                status, title = 403, "Not allowed"
                text = "Your account lacks the permission for this. A superuser can grant it."
            except DisallowedModelAdminLookup:
                # Left to Django, whatever the address holds would be logged.
                status, title, text = 400, "Unknown filter", "This list has no such filter."
            except Refusal as refusal:
                status, title, text = refusal.status, refusal.error, refusal.message
            return self.render(request, "problem", status=status, title=title, text=text)

        guarded = super().admin_view(answer)

        @wraps(guarded)
        def signed_in(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
            lapsed = request.method == "POST" and not self.has_permission(request)
            if lapsed and request.path != reverse("admin:logout"):
                return _sign_in_again(request)
            return guarded(request, *args, **kwargs)

        return signed_in

    def get_urls(self) -> list[URLResolver | URLPattern]:
        # The home page is in reliant.dashboard.urls.
        dropped = (*_UNUSED, "index")
        return [url for url in super().get_urls() if getattr(url, "name", None) not in dropped]

    def app_index(self, request: HttpRequest, app_label: str, extra_context: Any = None) -> Any:
        response: HttpResponse = redirect("admin:index")
        return response


site = cast(Dashboard, admin.site)
