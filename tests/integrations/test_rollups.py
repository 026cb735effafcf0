from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connections
from django.db.models import Count, Sum
from django.utils import timezone

from benchmarks.seeds.calls import seed_project
from reliant.lib.ids import new_id
from reliant.projects.models import EndUser
from schemas.metrics import reports, rollups
from schemas.metrics.models import DailyRollup, RollupMark
from schemas.models import Execution
from tests.support.jobs import run_sweeps

CALLS = 404


@pytest.fixture(autouse=True)
def history(api):
    seed_project(api.project.pk, people=10, calls=CALLS, days=4)


def assert_figures_match_the_log(api):
    totals = reports.overview([api.project.pk], 30).summary
    names = ("attempts", "latency_ms", "input_tokens", "output_tokens")
    logged = Execution.objects.aggregate(Count("pk"), *map(Sum, names))
    assert totals.executions == logged["pk__count"]
    assert [getattr(totals, name) for name in names] == [logged[f"{name}__sum"] for name in names]
    assert totals.failed == Execution.objects.filter(status="FAILED").count()
    assert api.get("/executions").json()["pagination"]["total"] == totals.executions


def commit_a_call(**arrived_ago):
    copy = Execution.objects.latest("created_at")
    copy.pk, copy.created_at = new_id(), timezone.now() - timedelta(**arrived_ago)
    copy.save(force_insert=True)


def start_again():
    DailyRollup.objects.all().delete()
    RollupMark.objects.all().delete()


def test_rolling_up_changes_no_figure(api):
    routes = ("/analytics/summary", "/metrics/schemas/contact", "/executions?page=9")
    assert DailyRollup.objects.aggregate(n=Sum("executions"))["n"] == CALLS
    rolled_up = [api.get(route).json() for route in routes]
    assert_figures_match_the_log(api)
    start_again()
    assert [api.get(route).json() for route in routes] == rolled_up


def test_a_call_that_commits_a_whole_timeout_after_it_arrived_counts_at_once(api, settings):
    commit_a_call(seconds=settings.CALL_TIMEOUT_SECONDS + 120)
    RollupMark.objects.update(until=timezone.now() - timedelta(minutes=10))
    rollups.roll_up()
    commit_a_call(seconds=settings.CALL_TIMEOUT_SECONDS + 5)
    assert_figures_match_the_log(api)


def test_the_audit_finds_rows_that_came_or_went_behind_the_mark(api):
    commit_a_call(days=2)
    run_sweeps()
    assert_figures_match_the_log(api)
    Execution.objects.filter(status="FAILED").delete()
    RollupMark.objects.update(next_audit_at=timezone.now())
    run_sweeps()
    assert_figures_match_the_log(api)


def test_a_new_release_of_the_prices_reprices_the_past(api):
    cost = api.get("/metrics/summary").json()["estimated_cost_usd"]
    DailyRollup.objects.update(priced_usd=0, unpriced_tokens=1)
    RollupMark.objects.update(prices="0.0.1")
    run_sweeps()
    assert api.get("/metrics/summary").json()["estimated_cost_usd"] == cost > 0


def test_deleted_executions_leave_the_figures_and_detached_ones_stay(api):
    commit_a_call(seconds=1)
    Execution.objects.filter(status="FAILED").update(end_user=None, content=None)
    for person in EndUser.objects.all():
        assert rollups.delete_executions(Execution.objects.filter(end_user=person))
        assert_figures_match_the_log(api)
    rollups.delete_executions(Execution.objects.all())
    assert not DailyRollup.objects.exists()


def test_an_erased_persons_calls_leave_the_figures_and_the_pages(api, monkeypatch):
    monkeypatch.setattr("reliant.privacy.holdings.ROWS", 3)
    assert api.post("/privacy/erase", json={"end_user_id": "user-3"}).status_code == 200
    assert Execution.objects.count() < CALLS
    assert_figures_match_the_log(api)


def test_workers_a_deletion_and_a_reader_together_count_each_call_once(api):
    start_again()
    doomed = Execution.objects.filter(status="FALLBACK")
    left = CALLS - doomed.count()

    def read():
        for _ in range(10):
            assert reports.overview([api.project.pk], 30).summary.success == successes

    def run(work):
        try:
            work()
        finally:
            connections.close_all()

    successes = Execution.objects.filter(status="SUCCESS").count()
    with ThreadPoolExecutor(6) as pool:
        works = [rollups.roll_up] * 3 + [rollups.audit, lambda: rollups.delete_executions(doomed)]
        list(pool.map(run, [read, *works]))
    rollups.roll_up()
    assert DailyRollup.objects.aggregate(n=Sum("executions"))["n"] == left
    assert_figures_match_the_log(api)


@pytest.mark.parametrize(
    ("query", "filters"),
    [
        ({}, {}),
        ({"status": "failed"}, {"status": "FAILED"}),
        ({"schema_id": "ticket"}, {"version__schema__slug": "ticket"}),
        ({"schema_id": "unknown"}, {"pk": ""}),
    ],
)
def test_pages_of_the_log_join_up_across_days_and_the_mark(api, query, filters):
    for seconds in range(3):
        commit_a_call(seconds=seconds)
    log = Execution.objects.filter(**filters).order_by("-created_at", "-id")
    listed = []
    for page in range(1, log.count() // 37 + 3):
        body = api.get("/executions", params={**query, "page": page, "limit": 37}).json()
        assert body["pagination"]["total"] == log.count()
        listed += [execution["id"] for execution in body["executions"]]
    assert listed == list(log.values_list("pk", flat=True))
