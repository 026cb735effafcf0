from django.urls import path

from reliant.dashboard.finder import find
from reliant.dashboard.home import home
from reliant.dashboard.site import site

app_name = site.name
urlpatterns = [
    path("", site.admin_view(home), name="index"),
    path("find/", site.admin_view(find), name="find"),
    *site.get_urls(),
]
