from django.apps import AppConfig, apps
from django.contrib.admin import apps as admin_apps
from django.db.models.signals import post_migrate


class DashboardConfig(AppConfig):
    name = "reliant.dashboard"

    def ready(self) -> None:
        from reliant.dashboard.access import create_groups

        post_migrate.connect(create_groups, sender=apps.get_app_config("auth"))


class DashboardAdminConfig(admin_apps.AdminConfig):
    default_site = "reliant.dashboard.site.Dashboard"
