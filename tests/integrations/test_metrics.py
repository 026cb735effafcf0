import json
from datetime import timedelta

import genai_prices
import pytest
from django.db.models import F
from django.utils import timezone
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import TieredPrices

from schemas.metrics import prices, reports
from schemas.models import Execution
from tests.integrations.helpers import limited
from tests.pals.stage import Stage
from tests.support.api import JOAO
from tests.support.jobs import run_sweeps
from tests.support.provider import Reply

ROUTES = [
    f"/{spelling}/{name}"
    for spelling in ("metrics", "analytics")
    for name in ("summary", "by-schema", "by-provider")
]


def list_price(provider, model, input_tokens, output_tokens):
    usage = genai_prices.Usage(input_tokens=input_tokens, output_tokens=output_tokens)
    return float(genai_prices.calc_price(usage, model, provider_id=provider).total_price)


def answer(text=None, input_tokens=80_000, output_tokens=5000):
    return Reply(text or json.dumps(JOAO), input_tokens=input_tokens, output_tokens=output_tokens)


def days_ago(days):
    return str(timezone.now().date() - timedelta(days=days))


@pytest.fixture(params=["live", "rolled up"])
def settle(request, settings):
    """Every figure must be the same before and after its calls are rolled up."""

    def settle():
        if request.param == "rolled up":
            settings.CALL_TIMEOUT_SECONDS = -3600
            run_sweeps()

    return settle


@pytest.fixture
def traffic(api, provider, contact, settle):
    """Two days ago a success; today a success, a failure and a fallback after two attempts."""
    api.execute()
    Execution.objects.update(created_at=F("created_at") - timedelta(days=2))
    api.execute(provider="groq", model="other-model")
    api.create_schema("safe", safe_fallback=JOAO)
    provider.respond_with(lambda request: "no JSON")
    api.execute(options={"max_retries": 1})
    api.execute(schema_id="safe", options={"max_retries": 2})
    Execution.objects.update(latency_ms=F("attempts") * 100)
    settle()


def test_the_summary_counts_every_outcome_on_its_day(api, traffic):
    body = limited(api).get("/metrics/summary").json()
    days, [kind] = body.pop("daily"), body.pop("by_kind")
    assert kind.pop("kind") == "execute" and kind.items() <= body.items()
    assert body == {
        "period_days": 30,
        "total_calls": 4,
        "total_executions": 4,
        "success_rate": 50,
        "status_breakdown": {"success": 2, "failed": 1, "fallback": 1},
        "avg_latency_ms": 125,
        "avg_attempts": 1.25,
        "total_tokens": 75,
        "cache_read_tokens": 0,
        "cache_write_tokens": 0,
        "estimated_cost_usd": None,
        "priced_cost_usd": 0,
        "unpriced_tokens": 75,
    }
    columns = ("date", "total", "success", "failed", "tokens")
    assert [[day[name] for name in columns] for day in days] == [
        [days_ago(2), 1, 1, 0, 15],
        [days_ago(0), 3, 1, 1, 60],
    ]
    assert api.get("/metrics/summary?days=2").json()["total_executions"] == 3


def test_analytics_fills_in_empty_days_and_adds_the_breakdowns(api, traffic, contact):
    body = api.get("/analytics/summary?days=3").json()
    assert [(day["date"], day["total"], day["cost"]) for day in body["daily"]] == [
        (days_ago(2), 1, None),
        (days_ago(1), 0, 0),
        (days_ago(0), 3, None),
    ]
    busiest = {"schema_id": contact["id"], "total": 3, "success_rate": 66.7, "avg_latency_ms": 100}
    assert body["by_schema"][0].items() >= busiest.items()
    assert [
        (each["provider"], each["total"], each["success_rate"]) for each in body["by_provider"]
    ] == [
        ("openai", 3, 33.3),
        ("groq", 1, 100),
    ]


@pytest.mark.parametrize("spelling", ["analytics", "metrics"])
def test_breakdowns_are_busiest_first_under_either_spelling(api, traffic, spelling):
    schemas = api.get(f"/{spelling}/by-schema").json()["schemas"]
    columns = ("name", "slug", "total_executions", "success_rate", "total_tokens")
    assert [[each[name] for name in columns] for each in schemas] == [
        ["Contact", "contact", 3, 66.7, 45],
        ["Safe", "safe", 1, 0, 30],
    ]
    providers = api.get(f"/{spelling}/by-provider").json()["providers"]
    columns = ("provider", "total_executions", "avg_attempts", "avg_latency_ms", "models_used")
    assert [[each[name] for name in columns] for each in providers] == [
        ["openai", 3, 1.33, 133, ["test-model"]],
        ["groq", 1, 1, 100, ["other-model"]],
    ]


@pytest.mark.parametrize("route", ["/metrics/summary", "/analytics/summary"])
def test_a_day_of_only_replies_and_learning_counts(api, provider, settle, route):
    stage = Stage(api, provider)
    conversation = stage.start("anna")
    provider.reply(Reply(status=401))
    assert stage.respond(conversation).status_code == 502
    stage.talk("anna", "I row")
    settle()
    body = api.get(route, params={"days": 1}).json()
    assert (body["total_calls"], body["total_executions"], body["total_tokens"]) == (3, 0, 30)
    assert [(day["total_calls"], day["tokens"]) for day in body["daily"]] == [(3, 30)]
    columns = ("kind", "total_calls", "success_rate", "total_tokens")
    assert [[each[name] for name in columns] for each in body["by_kind"]] == [
        ["reply", 2, 50, 15],
        ["learning", 1, 100, 15],
    ]
    [used] = api.get("/metrics/by-provider").json()["providers"]
    assert (used["total_calls"], used["success_rate"], used["avg_latency_ms"]) == (3, None, None)


def test_schemas_add_up_to_execute_and_kinds_and_providers_to_the_whole(
    api, provider, contact, settle
):
    api.execute()
    api.execute(provider="groq", model="other-model")
    Stage(api, provider).talk("anna", "I row")
    settle()
    body = api.get("/analytics/summary").json()
    assert (body["total_calls"], body["total_executions"], body["total_tokens"]) == (4, 2, 60)
    for name in ("total_calls", "total_tokens", "unpriced_tokens"):
        assert sum(each[name] for each in body["by_schema"]) == body["by_kind"][0][name]
        for part in (
            "by_kind",
            "by_provider",
        ):
            assert sum(each[name] for each in body[part]) == body[name]


def test_one_versions_metrics_are_its_own(api, other_api, traffic, contact):
    newer = api.put("/schemas/contact", json={"description": "Next"}).json()
    expected = {
        "schema_id": contact["id"],
        "schema_name": "Contact",
        "schema_slug": "contact",
        "total_executions": 3,
        "success_rate": 66.7,
        "avg_latency_ms": 100,
        "total_tokens": 45,
        "avg_attempts": 1,
    }
    assert api.get(f"/metrics/schemas/{contact['id']}").json().items() >= expected.items()
    assert api.get(f"/metrics/schemas/{newer['id']}").json()["total_executions"] == 0
    assert other_api.get(f"/metrics/schemas/{contact['id']}").json()["error"] == "Schema not found"


def test_a_project_without_calls_gets_zeros_and_nothing_of_anothers(other_api, traffic):
    for route in "/metrics/summary", "/analytics/summary":
        body = other_api.get(route).json()
        names = ("total_executions", "success_rate", "avg_latency_ms", "estimated_cost_usd")
        assert [body[name] for name in names] == [0] * 4
    assert other_api.get("/analytics/by-schema").json() == {"period_days": 30, "schemas": []}
    assert other_api.get("/analytics/by-provider").json() == {"period_days": 30, "providers": []}


def test_the_dashboard_gets_the_same_figures_over_several_projects(api, other_api, traffic):
    both = {api.project.pk, other_api.project.pk}
    assert sum(day.totals.executions for day in reports.summary(both, 7).daily) == 4
    assert {use.schema.slug for use in reports.failing_schemas(both, 7)} == {"contact", "safe"}
    api.delete("/schemas/safe")
    assert [use.schema.slug for use in reports.failing_schemas(both, 7)] == ["contact"]
    assert reports.overview(set(), 7).summary.executions == 0


@pytest.mark.parametrize("route", ROUTES)
def test_days_are_clamped_and_must_be_a_number(api, route):
    most = 90 if route == "/metrics/summary" else 3660
    assert api.get(f"{route}?days=-5").json()["period_days"] == 1
    assert api.get(f"{route}?days={10**30}").json()["period_days"] == most
    assert api.get(f"{route}?days=week").status_code == 400


def test_each_models_tokens_are_priced_at_its_own_rates(api, provider, settle):
    api.create_schema(fallback_providers=["anthropic:claude-haiku-4-5"])
    provider.reply(answer("no JSON", 30_000), answer(input_tokens=40_000))
    api.execute(model="gpt-4o", options={"max_retries": 1})
    settle()
    openai = list_price("openai", "gpt-4o", 30_000, 5000)
    anthropic = list_price("anthropic", "claude-haiku-4-5", 40_000, 5000)
    columns = ("provider", "total_executions", "total_tokens", "estimated_cost_usd")
    providers = api.get("/analytics/by-provider").json()["providers"]
    assert [[each[name] for name in columns] for each in providers] == [
        ["anthropic", 1, 45_000, round(anthropic, 4)],
        ["openai", 0, 35_000, round(openai, 4)],
    ]
    assert api.get("/metrics/summary").json()["estimated_cost_usd"] == round(openai + anthropic, 4)


@pytest.mark.parametrize(
    ("name", "model"), [("anthropic", "claude-sonnet-5-6"), ("openai", "gpt-6.2-sol")]
)
# With a fallback, a call of several attempts is priced from its attempt log.
@pytest.mark.parametrize("fallbacks", [[], ["groq"]])
def test_cached_and_written_tokens_have_their_own_prices(
    api, provider, settle, name, model, fallbacks
):
    api.create_schema(fallback_providers=fallbacks)
    tokens = {"input_tokens": 40_000, "output_tokens": 1000}
    provider.reply(
        Reply("no JSON", cache_write_tokens=30_000, **tokens),
        Reply(json.dumps(JOAO), cache_read_tokens=30_000, cache_write_tokens=2000, **tokens),
    )
    api.execute(provider=name, model=model)
    settle()
    body = api.get("/metrics/summary").json()
    assert (body["cache_read_tokens"], body["cache_write_tokens"]) == (30_000, 32_000)
    # Dollars for a million tokens: 2 for input, 0.10 read, 2.50 written and 10 for output.
    dollars = (18_000 * 2 + 30_000 * 0.1 + 32_000 * 2.5 + 2000 * 10) / 10**6
    assert (body["total_tokens"], body["estimated_cost_usd"]) == (82_000, round(dollars, 4))
    [execution] = api.get("/executions").json()["executions"]
    assert [each["cache_read_tokens"] for each in execution["retry_log"]] == [0, 30_000]


def test_an_attempt_that_was_logged_with_no_cache_counts_has_none(api, provider, contact, settle):
    provider.reply(answer(input_tokens=300_000))
    api.execute(provider="gemini", model="gemini-2.5-pro")
    [counts] = Execution.objects.get().attempt_log
    del counts["cache_read_tokens"], counts["cache_write_tokens"]
    Execution.objects.update(attempt_log=[counts])
    settle()
    expected = round(list_price("google", "gemini-2.5-pro", 300_000, 5000), 4)
    assert api.get("/metrics/summary").json()["estimated_cost_usd"] == expected
    [execution] = api.get("/executions").json()["executions"]
    assert execution["retry_log"][0]["cache_write_tokens"] == 0


def test_only_a_long_request_pays_the_long_rate(api, provider, contact, settle):
    sizes = [80_000, 80_000, 80_000, 300_000]
    for size in sizes:
        provider.reply(answer(input_tokens=size))
        api.execute(provider="gemini", model="gemini-2.5-pro")
    settle()
    expected = sum(list_price("google", "gemini-2.5-pro", size, 5000) for size in sizes)
    assert api.get("/metrics/summary").json()["estimated_cost_usd"] == round(expected, 4)


def test_an_unknown_or_local_model_has_no_cost_and_hides_no_known_one(
    api, provider, contact, settle
):
    provider.respond_with(lambda request: answer())
    api.execute(model="gpt-4o")
    api.execute(provider="local", model="gpt-4o")
    api.execute(provider="groq", model="made-up")
    settle()
    known = round(list_price("openai", "gpt-4o", 80_000, 5000), 4)
    body = api.get("/analytics/summary").json()
    assert (body["estimated_cost_usd"], body["priced_cost_usd"]) == (None, known)
    assert body["unpriced_tokens"] == 170_000
    costs = {each["provider"]: each["estimated_cost_usd"] for each in body["by_provider"]}
    assert costs == {"openai": known, "local": None, "groq": None}


def test_no_listed_model_changes_its_rate_within_the_flat_range():
    listed = [
        price
        for provider in get_snapshot().providers
        if provider.id in prices.PRICED_AS.values()
        for model in provider.models
        for price in vars(model.get_prices(timezone.now())).values()
        if isinstance(price, TieredPrices)
    ]
    assert min(tier.start for price in listed for tier in price.tiers) >= prices.FLAT_RATE_TOKENS
