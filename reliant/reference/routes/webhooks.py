from reliant.reference.route import DELETED, Route, Subject
from reliant.reference.samples import BY_NAME
from reliant.webhooks import api

_ONE = "/webhooks/{webhook_id}"
_ALERTS = {"name": "Alerts", "url": BY_NAME["url"], "events": ["execution.failed"]}

WEBHOOKS = Subject(
    "Webhooks",
    "Be told how executions ended. Deliveries are signed, and retried with backoff.",
    [
        Route(
            "POST /webhooks",
            "create_webhook",
            {201: api.WebhookSerializer, 409: "The project has as many webhooks as it may."},
            body=api.NewWebhook,
            examples={"Failures": _ALERTS},
            note="The URL is sent `{event, execution_id, schema_id, provider, model, attempts, "
            "latency_ms, status, timestamp}`. `X-Reliant-Signature` is `sha256=` and the hex "
            "HMAC-SHA256 of the body under the secret. Private addresses are refused unless the "
            "operator allows them.",
        ),
        Route("GET /webhooks", "list_webhooks", {200: api.WebhookList}),
        Route(f"GET {_ONE}", "get_webhook", {200: api.WebhookSerializer}),
        Route(
            f"PUT {_ONE}",
            "update_webhook",
            {200: api.WebhookSerializer},
            body=api.WebhookChanges,
            examples={"Pause it": {"is_active": False}},
        ),
        Route(f"DELETE {_ONE}", "delete_webhook", DELETED),
        Route(f"POST {_ONE}/test", "test_webhook", {200: api.TestDelivery}),
        Route("GET /callback-secret", "get_callback_secret", {200: api.CallbackSecret}),
        Route("POST /callback-secret", "rotate_callback_secret", {200: api.CallbackSecret}),
    ],
)
