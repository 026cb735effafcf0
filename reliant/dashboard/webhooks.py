"""Webhooks, and the deliveries of those and of conversations' callbacks."""

from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.utils.html import format_html

from pals.models import Conversation
from reliant.dashboard import access, lists
from reliant.dashboard.base import ProjectAdmin, row_page, url_of, visible
from reliant.dashboard.confirmations import unanswered
from reliant.dashboard.forms import Form, Switch, posted, refusals_shown
from reliant.dashboard.templatetags.dashboard import ago, badge, ident
from reliant.projects.models import new_secret
from reliant.webhooks import deliveries, subscriptions
from reliant.webhooks.models import Delivery, Event, State, Webhook, default_events
from schemas.models import Execution

OVERDUE_AFTER = timedelta(minutes=15)
_STATES = [*State.choices, ("failing", "Failing or overdue")]


def failing() -> Q:
    """Deliveries that are still owed, though they were tried or should have been."""
    overdue = Q(next_attempt_at__lt=timezone.now() - OVERDUE_AFTER)
    return Q(next_attempt_at__isnull=False) & (overdue | ~Q(last_error=""))


def _in_state(value: str) -> Q:
    return failing() if value == "failing" else Q(state=value)


class WebhookForm(Form):
    name = forms.CharField(max_length=200)
    url = forms.CharField(label="URL", widget=forms.URLInput)
    events = forms.MultipleChoiceField(
        choices=Event.choices, initial=default_events, widget=forms.CheckboxSelectMultiple
    )
    is_active = Switch(
        label="Active",
        initial=True,
        help_text="While it is off, events are not kept for later, and owed deliveries fail.",
    )


@admin.register(Webhook)
class WebhookAdmin(ProjectAdmin[Webhook]):
    verbs = ("add", "change", "delete")
    intro = "Told when calls succeed, fail or fall back. They are sent counts, never content."
    empty_text = "Add one to hear about failing calls."
    delete_warning = "Its deliveries go too, sent or not."
    list_display = ("name", "address", "project", "subscribed", "state")
    list_prefetch = ("project",)
    list_filter = (lists.project_filter(),)
    ordering = ("name", "pk")

    address = lists.column("URL", "url", ident)

    @admin.display(description="Events")
    def subscribed(self, webhook: Webhook) -> str:
        return ", ".join(event.removeprefix("execution.") for event in webhook.events)

    def state(self, webhook: Webhook) -> str:
        return badge("active" if webhook.is_active else "paused")

    def _show_secret(self, request: HttpRequest, webhook: Webhook) -> HttpResponse:
        return self.render(
            request,
            "secret",
            title=f"The signing secret of {webhook}",
            secret=webhook.secret,
            text="Copy it now: the dashboard does not show it again.",
            back=url_of(webhook),
        )

    def create(self, request: HttpRequest) -> HttpResponse:
        form = WebhookForm(posted(request))
        form.ask_for_project(request)
        if form.is_valid():
            with refusals_shown(form):
                fields = form.cleaned_data
                webhook = subscriptions.create_webhook(fields["project"].pk, fields)
                self.log_addition(request, webhook, "Created.")
                return self._show_secret(request, webhook)
        return self.form_page(request, form, title="New webhook", button="Create webhook")

    def show(self, request: HttpRequest, row: Webhook) -> HttpResponse:
        form = WebhookForm(posted(request), initial=vars(row))
        if not (editable := self.has_change_permission(request)):
            form.lock()
        if form.is_valid():
            with refusals_shown(form):
                if "test" not in request.POST:
                    subscriptions.update_webhook(row, form.changes())
                    return self.saved(request, row, form, "Saved the webhook.")
                self._send_test(request, row, form)
                if not form.has_changed():
                    return redirect(url_of(row))
        return self.form_page(
            request,
            form,
            template="webhook",
            title=row.name,
            subtitle=row.project,
            row=row,
            button=editable and "Save",
            delete_label=self.delete_label,
        )

    def _send_test(self, request: HttpRequest, row: Webhook, form: WebhookForm) -> None:
        """To the URL in the form, so that a new one can be tried before events go to it."""
        outcome, _ = deliveries.send_test(row, form.cleaned_data["url"])
        if outcome.error:
            messages.error(request, f"The test was not delivered. {outcome.error}")
        else:
            messages.success(request, f"The test was delivered, and answered {outcome.status}.")
        if form.has_changed():
            messages.warning(request, "Your changes below are not saved yet.")
        elif not row.is_active:
            messages.warning(request, "The webhook is paused, so it gets no real events.")

    @row_page("secret", "change")
    def replace_secret(self, request: HttpRequest, row: Webhook) -> HttpResponse:
        if question := unanswered(
            request,
            title="Replace the signing secret?",
            warning="From now on, deliveries are signed with the new secret alone.",
            button="Replace the secret",
            back=url_of(row),
        ):
            return question
        self.log_change(request, row, "Replaced the secret.")
        return self._show_secret(
            request, subscriptions.update_webhook(row, {"secret": new_secret()})
        )

    def describe(self, row: Webhook) -> str:
        return format_html("{} in {}: {}", row, row.project, ident(row.url, 160))

    def deletion_counts(self, rows: QuerySet[Webhook]) -> dict[str, int]:
        return {"Deliveries": Delivery.objects.filter(webhook__in=rows).count()}

    def delete_model(self, request: HttpRequest, obj: Webhook) -> None:
        subscriptions.delete_webhook(obj)


def _subjects(request: HttpRequest, delivery: Delivery) -> dict[str, Any]:
    """What a delivery is about, where that still exists and the user may see it."""
    execution_id = (delivery.payload or {}).get("execution_id") if delivery.webhook_id else None
    about: dict[str, tuple[Any, str | None]] = {
        "execution": (Execution, execution_id),
        "conversation": (Conversation, delivery.conversation_id),
    }
    return {
        name: visible(request, model, picked=True).filter(pk=pk).only("pk").first()
        for name, (model, pk) in about.items()
        if pk
    }


@admin.register(Delivery)
class DeliveryAdmin(ProjectAdmin[Delivery]):
    person_path = "end_user"
    newest_by = "created_at"
    intro = "What was sent to webhooks and to conversations' callback URLs, or is still owed."
    empty_text = "Each event for a webhook or a callback URL is listed here."
    list_display = ("made", "event", "target", "project", "outcome", "attempts", "answer")
    list_prefetch = ("project", "webhook")
    list_filter = (
        lists.project_filter(),
        lists.choice_filter("state", lambda request: _STATES, _in_state),
        lists.age_filter("time", "created_at"),
        lists.row_filter("webhook", "webhook", lists.TOKEN),
    )
    ordering = ("-created_at", "-id")

    made = lists.column("Time", "created_at", ago)
    outcome = lists.column("State", "state", badge)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return access.may(request, "webhooks.change_webhook")

    @admin.display(description="To")
    def target(self, delivery: Delivery) -> str:
        return str(delivery.webhook or "A callback URL")

    @admin.display(description="Last answer")
    def answer(self, delivery: Delivery) -> Any:
        return delivery.last_status or delivery.last_error

    def show(self, request: HttpRequest, row: Delivery) -> HttpResponse:
        # A callback's address and payload can be personal.
        readable = bool(row.webhook_id) or access.may(request, "pals.view_conversation")
        paused = row.webhook and not row.webhook.is_active
        return self.render(
            request,
            "delivery",
            title=row.event,
            row=row,
            readable=readable,
            paused=paused,
            **_subjects(request, row),
        )

    @row_page("resend", "change", post_only=True)
    def resend(self, request: HttpRequest, row: Delivery) -> HttpResponse:
        deliveries.redeliver(row)
        return self.done(request, row, "Queued to be sent again.")
