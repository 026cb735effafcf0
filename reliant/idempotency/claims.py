"""Carrying out a request once, however many servers its repeats reach."""

import hmac
import json
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.conf import settings
from django.db import DatabaseError
from django.db.models import F, QuerySet
from django.utils import timezone
from rest_framework.request import Request
from rest_framework.response import Response

from reliant.idempotency import leases, replies
from reliant.idempotency.models import IdempotencyKey
from reliant.lib import sql
from reliant.lib.ids import digest
from reliant.projects.errors import Conflict, Invalid, Refusal
from reliant.projects.people import lock_person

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
    person: int | None = None
    conversation_id: str | None = None
    # False: the key is used up all the same, and a repeat gets a 410.
    keeps_reply: bool = True
    answered: bool = False

    def belongs_to(
        self, person: int | None, conversation_id: str | None, since: datetime | None = None
    ) -> None:
        """Say whose reply this will be, before the model is called, so that deletion finds it.

        `since` is when an earlier try began, if the reply will include its work.
        """
        self.person, self.conversation_id = person, conversation_id
        if person is not None or conversation_id or since:
            began: dict[str, Any] = {"created_at": since} if since else {}
            self._update(end_user=person, conversation_id=conversation_id, **began)

    def _update(self, *, keep: bool = True, **fields: object) -> bool:
        """False if the claim is now forgotten, or has lapsed."""
        row = leases.running().filter(pk=self.id)
        with sql.atomic():
            if keep and (self.person is None or lock_person(self.person)):
                return bool(row.update(**fields))
            replies.forget(row)
            return False

    def _hold_bare(self) -> None:
        """A lapsed claim was out of deletion's sight, so it too keeps no reply."""
        bare = {"id": self.id, "expires_at": replies.expiry()}
        holder, _ = IdempotencyKey.objects.get_or_create(
            project_id=self.project_id, digest=self.digest, defaults=bare
        )
        if holder.pk != self.id:
            raise TakenOver("A repeat of this request has taken its place.", retry_after=1)

    def renew(self) -> bool:
        """Keep any repeat out until this transaction ends. False if the key is a bare hash."""
        renewed = self._update(expires_at=leases.lease_end())
        if not renewed:
            self._hold_bare()
        return renewed

    def answer(self, response: Response) -> None:
        """Use the key up. Inside the transaction of the request's work, both hold or neither."""
        self.answered = True
        if not self._update(
            keep=self.keeps_reply,
            status=response.status_code,
            reply=response.data,
            answered_at=timezone.now(),
            expires_at=replies.expiry(),
        ):
            self._hold_bare()

    def settle(self, response: Response | None) -> None:
        """Keep a successful reply. Anything else frees the key for another try."""
        try:
            if response is None or response.status_code >= 400:
                leases.running().filter(pk=self.id).delete()
            elif not self.answered:
                self.answer(response)
        except (DatabaseError, TakenOver):
            # What the request did stands, so the caller is still told.
            logger.exception("claim not settled")


def with_erasure(keys: QuerySet[IdempotencyKey]) -> QuerySet[Any]:
    """An erasure holds from its start, before it has reached every key."""
    return keys.annotate(erased_at=F("end_user__erased_at"))


def gone() -> Refusal:
    message = "The request with this key was carried out, but its reply is not kept."
    return Refusal(message, error="Gone", status=410)


def check_repeat(row: Any, fingerprint: str) -> None:
    """Refuse unless `row`, read `with_erasure`, is of this same request and is not forgotten."""
    if row.fingerprint is None or row.erased_at:
        raise gone()
    if row.fingerprint != fingerprint:
        message = f"This {HEADER} was used for another request. Send a new one."
        raise Refusal(message, error="Idempotency key reused", status=422)


def _claim_or_replay(project_id: int, key: str, fingerprint: str) -> Claim | Response:
    same_key = IdempotencyKey.objects.filter(project_id=project_id, digest=digest(key))
    mine = IdempotencyKey(project_id=project_id, digest=digest(key), fingerprint=fingerprint)
    patience = settings.CALL_TIMEOUT_SECONDS + settings.IDEMPOTENCY_LEASE_SECONDS
    deadline, pause = time.monotonic() + patience, 0.02
    while True:
        row = with_erasure(same_key).first()
        if row is None or row.expires_at <= timezone.now():
            mine.created_at, mine.expires_at = timezone.now(), leases.lease_end()
            with sql.atomic():
                if row:
                    same_key.filter(expires_at__lte=timezone.now()).delete()
                IdempotencyKey.objects.bulk_create([mine], ignore_conflicts=True)
            continue
        if row.pk == mine.pk:
            return Claim(mine.pk, project_id, mine.digest, fingerprint)
        check_repeat(row, fingerprint)
        if row.status is not None:
            return Response(row.reply, status=row.status, headers={"Idempotent-Replayed": "true"})
        if time.monotonic() >= deadline:
            raise Conflict("The request with this key is still running.", retry_after=5)
        sql.release_connection()
        time.sleep(pause)
        pause = min(pause * 1.5, 0.5)


def once(request: Request, project_id: int, work: Callable[[Claim | None], Response]) -> Response:
    """Answer with `work`, or with what it answered before. It gets None if no key was sent.

    Look the person or the conversation up inside `work`, so that a replay touches neither.
    """
    key = request._request.META.get("HTTP_IDEMPOTENCY_KEY")
    if key is None:
        return work(None)
    if not key.strip() or len(key) > MAX_KEY_CHARS:
        raise Invalid(HEADER, f"Give 1 to {MAX_KEY_CHARS} characters, such as a UUID.")
    asked = json.dumps([request.path, request.data], sort_keys=True).encode()
    claim = _claim_or_replay(project_id, key, hmac.new(key.encode(), asked, "sha256").hexdigest())
    if isinstance(claim, Response):
        return claim
    response = None
    with leases.held(claim.id):
        try:
            response = work(claim)
        finally:
            claim.settle(response)
    return response
