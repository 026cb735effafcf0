from datetime import timedelta

from django.db import models
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from reliant.lib.columns import TokenField
from reliant.privacy.models import Action, Receipt
from reliant.projects.models import Project

KEPT_FOR = timedelta(minutes=30)
# How long a browser is given to follow the redirect to its page.
_FETCHED_WITHIN = timedelta(minutes=1)


class Submission(models.Model):
    """A form that was sent, and its answer. Only the browser that sent it can decrypt that."""

    # A keyed hash of the address and of everything in the form.
    id = TokenField(primary_key=True)
    # While an edit is being saved, a hash of its address: two edits of one row take turns.
    editing = TokenField(null=True, unique=True)
    created_at = models.DateTimeField(default=timezone.now)
    answered_at = models.DateTimeField(null=True)
    # Where the browser was sent next, with which cookies. A download has none.
    redirect = models.BinaryField(null=True)
    # What it was shown there, if the form was answered with a page.
    page = models.BinaryField(null=True)
    seen = models.BooleanField(default=False)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.id


def outdated_pages() -> QuerySet[Submission]:
    """Any page may quote someone who has been erased since, so no page outlasts an erasure."""
    erasures = Receipt.objects.filter(
        # Receipts are indexed by project first.
        project__in=Project.objects.all(),
        action=Action.ERASE,
        created_at__gte=OuterRef("created_at"),
    )
    now = timezone.now()
    delivered = Q(seen=True) | Q(answered_at__lt=now - _FETCHED_WITHIN)
    outdated = (delivered & Q(Exists(erasures))) | Q(answered_at__lt=now - KEPT_FOR)
    return Submission.objects.filter(outdated, page__isnull=False)
