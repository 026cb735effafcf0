"""A request that commits its work in parts, which a repeat takes up where its server died.

A finished part is a key of its own, so it is forgotten, exported and swept as any reply is.
"""

import logging
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.db import DatabaseError
from django.db.models import F
from django.utils import timezone
from rest_framework.response import Response

from reliant.idempotency import replies
from reliant.idempotency.claims import Claim, check_repeat
from reliant.idempotency.models import IdempotencyKey
from reliant.lib import sql
from reliant.lib.ids import digest
from reliant.projects.people import lock_people

logger = logging.getLogger(__name__)


class Parts:
    def __init__(self, claim: Claim, count: int) -> None:
        """Refuses the request, as a replay would, if a finished part has been forgotten."""
        self._claim = claim
        # No header can hold a line break, so no caller's key has one of these digests.
        self._digests = [digest(f"{claim.digest}\n{number}") for number in range(count)]
        self._rows = IdempotencyKey.objects.filter(
            project_id=claim.project_id, digest__in=self._digests
        )
        if rows := self._read():
            first = min(rows, key=lambda row: row.created_at)
            claim.belongs_to(first.end_user_id, first.conversation_id, since=first.created_at)
            # Any later deletion finds the claim, and an earlier one shows now.
            rows = self._read()
        # By number. None for one that was finished without keeping its reply.
        self.finished: dict[int, Any] = {
            self._digests.index(row.digest): claim.opened(row.reply) for row in rows
        }

    def _read(self) -> Sequence[IdempotencyKey]:
        rows = list(self._rows.annotate(erased_at=F("end_user__erased_at")))
        if any(row.expires_at <= timezone.now() for row in rows):
            self._delete()
            return []
        for row in rows:
            check_repeat(None if row.erased_at else row.fingerprint, self._claim.fingerprint)
        return rows

    def finish(self, number: int, reply: Any, began_at: datetime) -> None:
        """Call it inside the part's transaction. Raises `TakenOver` if a repeat has taken over."""
        claim = self._claim
        if claim.renew():
            IdempotencyKey.objects.create(
                project_id=claim.project_id,
                digest=self._digests[number],
                fingerprint=claim.fingerprint,
                end_user_id=claim.person,
                conversation_id=claim.conversation_id,
                status=200,
                reply=claim.to_keep(reply) if claim.keeps_reply else None,
                created_at=began_at,
                answered_at=timezone.now(),
                expires_at=replies.expiry(),
            )

    def answer(self, response: Response) -> None:
        """Keep the whole reply in place of the parts. If that fails, a repeat still has them."""
        try:
            self._claim.answer(response)
            self._delete()
        except DatabaseError:
            logger.exception("parts not settled")

    def _delete(self) -> None:
        with sql.atomic():
            # The person is locked first, as deleting their data does, or the two could deadlock.
            if self._claim.person is not None:
                lock_people([self._claim.person])
            self._rows.delete()
