"""Every form acts once, and every answer to one is reached by a redirect. No page has to ask.

Django masks the CSRF token anew for each page that it renders. So two requests with the same
address, token and fields are one form that was sent twice, and the second gets the first's answer.

A page that answers a form can hold a new key or someone's words. It is kept encrypted with a key
that needs the browser's CSRF cookie, which the server never stores and which changes at each login.
"""

import base64
import json
import re
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings
from django.contrib import messages
from django.db import IntegrityError
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, QueryDict
from django.http.response import HttpResponseBase
from django.utils import timezone
from django.utils.cache import add_never_cache_headers
from django.utils.crypto import salted_hmac

from reliant.dashboard.edits import SHOWN
from reliant.dashboard.models import Submission, outdated_pages
from reliant.dashboard.site import site
from reliant.lib import sql
from reliant.lib.ids import digest

_RESULT = re.compile(r"(?:^|&)result=([0-9a-f]{32})$")
_POLL_SECONDS = 0.05
# Longer than any edit takes, so that only a killed server's turn is taken away.
_LONGEST_EDIT = timedelta(seconds=60)
# What the steps of one request leave for each other in request.META.
_WANTED, _CLAIMED, _COOKIES, _FIRST_SENT = (
    f"dashboard.{name}" for name in ("result", "submission", "cookies", "first_sent_at")
)


def first_sent_at(request: HttpRequest) -> datetime | None:
    """Only for a repeated download. That is too large to keep, so its view runs again."""
    return request.META.get(_FIRST_SENT)


def forget_pages() -> None:
    """For a deletion, so that Back shows neither what is gone nor the question about it."""
    Submission.objects.filter(seen=True, page__isnull=False).update(page=None)


def _keyed(request: HttpRequest, purpose: str, value: Any) -> bytes:
    text = json.dumps([request.COOKIES.get(settings.CSRF_COOKIE_NAME), value])
    return salted_hmac(f"reliant.dashboard.{purpose}", text, algorithm="sha256").digest()


def _cipher(request: HttpRequest, submission_id: str) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(_keyed(request, "answer", submission_id)))


def _take_result_from_address(request: HttpRequest) -> None:
    """No view sees it: a kept page's forms post to its address, and a list would filter by it."""
    query = request.META.get("QUERY_STRING", "")
    if found := _RESULT.search(query):
        request.META[_WANTED] = found[1]
        request.META["QUERY_STRING"] = query[: found.start()]
        request.GET = QueryDict(query[: found.start()])


def _kept_page(request: HttpRequest, submission_id: str) -> HttpResponse:
    kept = Submission.objects.filter(pk=submission_id)
    current = kept.exclude(pk__in=outdated_pages().filter(pk=submission_id))
    encrypted = current.values_list("page", flat=True).first() or b""
    try:
        page = _cipher(request, submission_id).decrypt(bytes(encrypted))
    except InvalidToken:
        messages.info(request, "That page is no longer kept. Nothing was done again.")
        return HttpResponseRedirect(request.get_full_path())
    kept.filter(seen=False).update(seen=True)
    return HttpResponse(page)


def _claim(request: HttpRequest, submission_id: str) -> bool:
    is_edit = any(name.startswith(SHOWN) for name in request.POST)
    editing = digest(request.path) if is_edit else None
    try:
        with sql.atomic():
            Submission.objects.create(id=submission_id, editing=editing)
    except IntegrityError:
        abandoned = Submission.objects.filter(created_at__lt=timezone.now() - _LONGEST_EDIT)
        abandoned.exclude(editing=None).update(editing=None)
        return False
    request.META[_CLAIMED] = submission_id
    return True


def _first_answer(request: HttpRequest) -> HttpResponse | None:
    """None if the view is to run. While the same form is being answered elsewhere, it waits."""
    sent = [request.get_full_path(), sorted(request.POST.lists())]
    submission_id = _keyed(request, "submission", sent).hex()[:32]
    deadline = time.monotonic() + settings.CALL_TIMEOUT_SECONDS
    # Asked first: the same form may be about to end this session, by changing the password.
    signed_in = site.has_permission(request)
    while True:
        first = Submission.objects.defer("page").filter(pk=submission_id).first()
        if first is None and (not signed_in or _claim(request, submission_id)):
            return None
        if first and first.redirect:
            answer = json.loads(_cipher(request, submission_id).decrypt(bytes(first.redirect)))
            request.META[_COOKIES] = answer["cookies"]
            return HttpResponseRedirect(answer["location"])
        if first and first.answered_at:
            request.META[_FIRST_SENT] = first.created_at
            return None
        if time.monotonic() > deadline:
            text = (
                "This form was sent before, and is not done twice. Reload to see how it ended. If "
                "the server was stopped meanwhile, check what was done before you start again."
            )
            return site.render(request, "problem", status=409, title="Still under way", text=text)
        sql.release_connection()
        time.sleep(_POLL_SECONDS)


def _keep(request: HttpRequest, submission_id: str, response: HttpResponseBase) -> HttpResponseBase:
    claimed, cipher = Submission.objects.filter(pk=submission_id), _cipher(request, submission_id)
    answer: dict[str, Any] = {"answered_at": timezone.now(), "editing": None}
    is_html = response.get("Content-Type", "").startswith("text/html")
    if isinstance(response, HttpResponse) and response.status_code == 200 and is_html:
        answer["page"] = cipher.encrypt(response.content)
        address = request.get_full_path()
        joint = "&" if "?" in address else "?"
        page, response = response, HttpResponseRedirect(f"{address}{joint}result={submission_id}")
        response.cookies = page.cookies
        add_never_cache_headers(response)
    if isinstance(response, HttpResponseRedirect):
        # They carry the flash message and, after a change of password, the new session.
        cookies = [cookie.OutputString() for cookie in response.cookies.values()]
        redirect = json.dumps({"location": response.url, "cookies": cookies})
        answer["redirect"] = cipher.encrypt(redirect.encode())
    if "redirect" in answer or response.streaming:
        claimed.update(**answer)
    else:
        # It was refused or it failed, so it may be tried again.
        claimed.delete()
    return response


class ActOnce:
    """Middleware. It stands before those of sessions and messages, to see their cookies."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        _take_result_from_address(request)
        response = self.get_response(request)
        for cookie in request.META.get(_COOKIES, ()):
            response.cookies.load(cookie)
        claimed = request.META.get(_CLAIMED)
        return _keep(request, claimed, response) if claimed else response

    def process_view(self, request: HttpRequest, *view: Any) -> HttpResponse | None:
        if not request.resolver_match or request.resolver_match.namespace != site.name:
            return None
        response = None
        # A script's request has its token in a header, and leaves nothing in the history.
        if "csrfmiddlewaretoken" in request.POST:
            response = _first_answer(request)
        elif request.method == "GET" and _WANTED in request.META and site.has_permission(request):
            response = _kept_page(request, request.META[_WANTED])
        if response:
            add_never_cache_headers(response)
        return response
