"""Carrying out a request once, however many servers its repeats reach."""

import hmac
import json
import logging
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.conf import settings
from django.db import DatabaseError
from django.http import HttpResponseBase
from django.utils import timezone
from rest_framework.request import Request
from rest_framework.response import Response

from reliant.idempotency import leases, queries, replies, sealing
from reliant.idempotency.models import IdempotencyKey
from reliant.lib import jsontext, sql
from reliant.lib.ids import digest, new_id
from reliant.projects.errors import Conflict, Invalid, Refusal
from reliant.projects.uploads import until_closed

HEADER = "Idempotency-Key"
MAX_KEY_CHARS = 255

logger = logging.getLogger(__name__)


class TakenOver(Conflict):
    """The lease lapsed and a repeat has the key, so nothing more may be stored."""


@dataclass
class Claim:
    id: str
    project_id: int
    digest: str
    fingerprint: str
    # The Idempotency-Key and the request, for `sealing`.
    request: tuple[str, bytes] = field(repr=False)
    person: int | None = None
    conversation_id: str | None = None
    # False: the key is used up all the same, and a repeat gets a 410.
    keeps_reply: bool = True
    # The call masked a secret, which its reply may repeat.
    seals_reply: bool = False
    answered: bool = False

    def to_keep(self, reply: Any) -> Any:
        return sealing.seal(reply, *self.request) if self.seals_reply else reply

    def opened(self, kept: Any) -> Any:
        return sealing.opened(kept, *self.request)

    def belongs_to(
        self, person: int | None, conversation_id: str | None, since: datetime | None = None
    ) -> None:
        """Say whose reply this will be, before the model is called, so that deletion finds it.

        `since` is when an earlier try began, if the reply will include its work.
        """
        self.person, self.conversation_id = person, conversation_id
        if person is not None or conversation_id or since:
            self._save(leases.lease_end(), since=since)

    def _save(
        self, expires_at: datetime, *, since: datetime | None = None, answer: Response | None = None
    ) -> bool:
        """False if the claim has lapsed, or is forgotten now."""
        params = {
            "id": self.id,
            "person": self.person,
            "personal": self.person is not None,
            "conversation": self.conversation_id,
            "since": since,
            "status": answer and answer.status_code,
            "reply": answer and jsontext.dumps(self.to_keep(answer.data)),
            "keeps_reply": self.keeps_reply,
            "answered_at": answer and timezone.now(),
            "expires_at": expires_at,
        }
        if (answer is None or self.keeps_reply) and queries.save(params):
            return True
        with sql.atomic():
            replies.forget(leases.running().filter(pk=self.id))
        return False

    def _keep_key_only(self) -> None:
        """Use the key up with no reply, since its person may have been erased meanwhile."""
        bare = {"id": self.id, "expires_at": replies.expiry()}
        holder, _ = IdempotencyKey.objects.get_or_create(
            project_id=self.project_id, digest=self.digest, defaults=bare
        )
        if holder.pk != self.id:
            raise TakenOver("A repeat of this request has taken its place.", retry_after=1)

    def renew(self) -> bool:
        """Keep any repeat out until this transaction ends. False if no reply may be kept."""
        renewed = self._save(leases.lease_end())
        if not renewed:
            self._keep_key_only()
        return renewed

    def answer(self, response: Response) -> None:
        """Use the key up. Inside the transaction of the request's work, both hold or neither."""
        self.answered = True
        if not self._save(replies.expiry(), answer=response):
            self._keep_key_only()

    def settle(self, response: HttpResponseBase | None) -> None:
        """Keep a successful reply. Anything else frees the key for another try."""
        try:
            if not isinstance(response, Response) or response.status_code >= 400:
                leases.running().filter(pk=self.id).delete()
            elif not self.answered:
                self.answer(response)
        except (DatabaseError, TakenOver):
            # What the request did stands, so the caller is still told.
            logger.exception("claim not settled")


def gone() -> Refusal:
    message = "The request with this key was carried out, but its reply is not kept."
    return Refusal(message, error="Gone", status=410)


def check_repeat(stored_fingerprint: str | None, fingerprint: str) -> None:
    """Refuse unless what is stored is of this same request, and is not forgotten."""
    if stored_fingerprint is None:
        raise gone()
    if stored_fingerprint != fingerprint:
        message = f"This {HEADER} was used for another request. Send a new one."
        raise Refusal(message, error="Idempotency key reused", status=422)


def _claim_or_replay(project_id: int, key: str, asked: bytes) -> Claim | Response:
    fingerprint = hmac.new(key.encode(), asked, "sha256").hexdigest()
    claim = Claim(new_id(), project_id, digest(key), fingerprint, (key, asked))
    patience = settings.CALL_TIMEOUT_SECONDS + settings.IDEMPOTENCY_LEASE_SECONDS
    deadline, pause = time.monotonic() + patience, 0.02
    while True:
        held = queries.read(project_id, claim.digest)
        if held is None:
            if queries.take(claim.id, project_id, claim.digest, fingerprint):
                return claim
            continue
        check_repeat(held.fingerprint, fingerprint)
        if held.reply_json is not None:
            headers = {"Idempotent-Replayed": "true"}
            reply = claim.opened(json.loads(held.reply_json))
            return Response(reply, status=held.status, headers=headers)
        if time.monotonic() >= deadline:
            raise Conflict("The request with this key is still running.", retry_after=5)
        sql.release_connection()
        time.sleep(pause)
        pause = min(pause * 1.5, 0.5)


def once(
    request: Request, project_id: int, work: Callable[[Claim | None], HttpResponseBase]
) -> HttpResponseBase:
    """Answer with `work`, or with what it answered before. It gets None if no key was sent.

    Look the person or the conversation up inside `work`, so that a replay touches neither. Work
    that streams holds the key until the stream is closed, and must call `Claim.answer` itself.
    """
    key = request.META.get("HTTP_IDEMPOTENCY_KEY")
    if key is None:
        return work(None)
    if not key.strip() or len(key) > MAX_KEY_CHARS:
        raise Invalid(HEADER, f"Give 1 to {MAX_KEY_CHARS} characters, such as a UUID.")
    asked = json.dumps([request.path, request.data], sort_keys=True).encode()
    claim = _claim_or_replay(project_id, key, asked)
    if isinstance(claim, Response):
        return claim
    response = None
    with ExitStack() as running:
        running.enter_context(leases.held(claim.id))
        running.callback(lambda: claim.settle(response))
        response = work(claim)
        if response.streaming:
            until_closed(request.META).callback(sql.release_connection)
            until_closed(request.META).push(running.pop_all())
    return response
