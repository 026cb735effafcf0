import logging
import os
from typing import Any

import django
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.signals import got_request_exception
from django.dispatch import receiver
from django.urls import get_resolver

from reliant import llm

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "reliant.settings")
django.setup(set_prefix=False)
if settings.SECRET_KEY_PROBLEM:
    raise ImproperlyConfigured(settings.SECRET_KEY_PROBLEM)

from memory.search import vectors  # noqa: E402 (these read the settings)
from reliant.operations import gateway, handlers  # noqa: E402

application = gateway.Gateway(handlers.dispatch)


@receiver(got_request_exception)
def _log_failure(**kwargs: Any) -> None:
    logging.getLogger("reliant.request").exception("request failed")


# Imports that would otherwise land on the first caller.
get_resolver().check()
llm.warm_up()
vectors.warm_up()
