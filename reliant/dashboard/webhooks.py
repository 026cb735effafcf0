"""Webhooks, and the deliveries of those and of conversations' callbacks."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from reliant.dashboard import access, lists
from reliant.dashboard.base import ProjectAdmin, confirmation, confirmed, row_page, url_of
from reliant.dashboard.forms import Form, Switch, posted, refusals_shown
from reliant.dashboard.templatetags.dashboard import ago, badge, ident
from reliant.projects.models import new_secret
from reliant.webhooks import deliveries, subscriptions
from reliant.webhooks.models import Delivery, Event, State, Webhook, default_events


class WebhookForm(Form):
    name = forms.CharField(max_length=200)
    url = forms.CharField(label="URL")
    events = forms.MultipleChoiceField(
        choices=Event.choices, initial=default_events, widget=forms.CheckboxSelectMultiple
    )
    is_active = Switch(label="Active", initial=True)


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

    @admin.display(description="URL")
    def address(self, webhook: Webhook) -> str:
        return ident(webhook.url)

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
                subscriptions.update_webhook(row, form.changes())
                return self.done(request, row, "Saved the webhook.")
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

    @row_page("test", "change", post_only=True)
    def send_test(self, request: HttpRequest, row: Webhook) -> HttpResponse:
        outcome, _ = deliveries.send_test(row)
        if outcome.error:
            messages.error(request, f"The test was not delivered. {outcome.error}")
        else:
            messages.success(request, f"The test was delivered, and answered {outcome.status}.")
        return redirect(url_of(row))

    @row_page("secret", "change")
    def replace_secret(self, request: HttpRequest, row: Webhook) -> HttpResponse:
        if not confirmed(request):
            return confirmation(
                request,
                title="Replace the signing secret?",
                warning="From now on, deliveries are signed with the new secret alone.",
                button="Replace the secret",
                back=url_of(row),
            )
        self.log_change(request, row, "Replaced the secret.")
        return self._show_secret(
            request, subscriptions.update_webhook(row, {"secret": new_secret()})
        )

    def delete_model(self, request: HttpRequest, obj: Webhook) -> None:
        subscriptions.delete_webhook(obj)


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
        lists.field_filter("state", "state", lambda request: State.choices),
        lists.row_filter("webhook", "webhook", lists.TOKEN),
    )
    ordering = ("-created_at", "-id")

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return access.may(request, "webhooks.change_webhook")

    @admin.display(description="Time")
    def made(self, delivery: Delivery) -> str:
        return ago(delivery.created_at)

    @admin.display(description="To")
    def target(self, delivery: Delivery) -> str:
        return str(delivery.webhook or "A callback URL")

    @admin.display(description="State")
    def outcome(self, delivery: Delivery) -> str:
        return badge(delivery.state)

    @admin.display(description="Last answer")
    def answer(self, delivery: Delivery) -> Any:
        return delivery.last_status or delivery.last_error

    def show(self, request: HttpRequest, row: Delivery) -> HttpResponse:
        # A callback's address and payload can be personal.
        readable = bool(row.webhook_id) or access.may(request, "pals.view_conversation")
        return self.render(request, "delivery", title=row.event, row=row, readable=readable)

    @row_page("resend", "change", post_only=True)
    def resend(self, request: HttpRequest, row: Delivery) -> HttpResponse:
        deliveries.redeliver(row)
        return self.done(request, row, "Queued to be sent again.")
