"""Measure what search finds and how long it takes, through the HTTP API, with mem0 beside it."""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import mean, median

from benchmarks.harness.options import positive
from benchmarks.harness.postgres import start_postgres
from benchmarks.harness.processes import BenchmarkError, run_benchmark
from benchmarks.harness.product import start_reliant
from benchmarks.harness.provider import start_provider
from benchmarks.harness.report import machine, median_and_range, print_table, progress
from benchmarks.harness.usage import cpu_seconds
from benchmarks.recall_data import Conversation, read_conversations, share_found, thread_of
from benchmarks.recall_searchers import Query, ReliantSearcher, Searcher, fetch_model, start_mem0

# More than fit in the measure's 4,000 characters.
RECALL_LIMIT = 50
# mem0's default.
TIMED_LIMIT = 20
SHORT_TURNS = 350
TURNS_OF_EACH_OTHER = 100

POSTGRESQL, SQLITE, MEM0 = "Reliant on PostgreSQL", "Reliant on SQLite", "mem0"
WORDS = "Reliant by words alone"

# Runs one round, and gives each request's seconds.
Timer = Callable[[], list[float]]


def queries_of(conversations: Sequence[Conversation]) -> list[Query]:
    return [Query(each.name, q["question"]) for each in conversations for q in each.questions]


def measure_recall(
    searchers: Mapping[str, Searcher], conversations: list[Conversation], room: int
) -> None:
    asked = [(each.turns, question) for each in conversations for question in each.questions]
    rankings = {"Latest turns": [list(reversed(range(len(turns)))) for turns, _ in asked]}
    for name, searcher in searchers.items():
        progress(f"Importing and searching: {name}")
        for conversation in conversations:
            searcher.add(conversation.name, conversation.turns)
            searcher.wait_until_indexed(conversation.name)
        answers = searcher.search(queries_of(conversations), RECALL_LIMIT)
        rankings[name] = [answer.ranking for answer in answers]
    if rankings[POSTGRESQL] != rankings[SQLITE]:
        raise BenchmarkError("The two databases gave different results")
    categories = sorted({question["category"] for _, question in asked})
    rows = []
    for name, ranked in rankings.items():
        shares: dict[object, list[float]] = defaultdict(list)
        for (turns, question), ranking in zip(asked, ranked, strict=True):
            for group in ("All", question["category"]):
                shares[group].append(share_found(turns, ranking, question["evidence"], room))
        rows.append([name, *(f"{100 * mean(shares[each]):.1f}" for each in ("All", *categories))])
    header = ["", "All", *(f"Category {category}" for category in categories)]
    print_table(f"recall@{room} on {len(asked)} questions", header, rows)


def compare(title: str, timers: Mapping[str, Timer], rounds: int) -> None:
    """Each round's median time, and its ratio to that of the first timer in the same round."""
    progress(f"Timing: {title}")
    times: dict[str, list[float]] = {name: [] for name in timers}
    for number in range(rounds):
        for name in list(timers)[:: -1 if number % 2 else 1]:
            times[name].append(1000 * median(timers[name]()))
    baseline = next(iter(times.values()))
    rows = []
    for name, own in times.items():
        ratios = [time / base for time, base in zip(own, baseline, strict=True)]
        rows.append([name, median_and_range(own), median_and_range(ratios)])
    print_table(title, ["", "Median, ms", "Ratio to the first"], rows)


def compare_cpu(searchers: Mapping[str, Searcher], database: int, queries: list[Query]) -> None:
    used = {}
    for name, searcher in searchers.items():
        processes = [searcher.pid] if name == SQLITE else [searcher.pid, database]
        before = sum(map(cpu_seconds, processes))
        searcher.search(queries, TIMED_LIMIT)
        used[name] = 1000 * (sum(map(cpu_seconds, processes)) - before) / len(queries)
    first = next(iter(used.values()))
    rows = [[name, f"{each:.1f}", f"{each / first:.2f}"] for name, each in used.items()]
    print_table(
        "CPU of a search, with the database's", ["", "Mean, ms", "Ratio to the first"], rows
    )


def time_searches(searcher: Searcher, queries: Sequence[Query]) -> list[float]:
    return [answer.seconds for answer in searcher.search(queries, TIMED_LIMIT)]


def measure_scale(
    alone: ReliantSearcher,
    crowded: ReliantSearcher,
    conversations: list[Conversation],
    options: argparse.Namespace,
) -> None:
    progress("Importing a long thread, and other people's turns")
    seconds = crowded.import_people(thread_of(conversations, options.others), TURNS_OF_EACH_OTHER)
    once = [[f"`import_history` of {options.others:,} turns", f"{seconds:.2f}"]]
    texts = [question["question"] for question in conversations[0].questions][: options.queries]
    cases = [
        (f"{SHORT_TURNS} turns", alone, SHORT_TURNS),
        (f"{options.long_turns:,} turns", alone, options.long_turns),
        (f"{SHORT_TURNS} turns among {options.others:,} of others", crowded, SHORT_TURNS),
    ]
    timers: dict[str, Timer] = {}
    for number, (name, searcher, length) in enumerate(cases):
        queries = [Query(f"thread_{number}", text) for text in texts]
        searcher.add(queries[0].thread, thread_of(conversations, length))
        timers[name] = partial(time_searches, searcher, queries)
        started = time.perf_counter()
        once.append([f"First search of {name}", f"{time_searches(searcher, queries[:1])[0]:.2f}"])
        searcher.wait_until_indexed(queries[0].thread)
        once.append([f"Embedding {name}", f"{time.perf_counter() - started:.0f}"])
    compare("Search on PostgreSQL, by size", timers, options.rounds)
    # Deleting a turn drops the index, as five idle minutes would.
    alone.delete_first_turn("thread_1")
    started = time.perf_counter()
    [seconds] = alone.execute([Query("thread_1", texts[0])], recall=True)
    once.append([f"A call that recalls from {cases[1][0]}, with no index", f"{seconds:.2f}"])
    alone.wait_until_indexed("thread_1")
    once.append(["Building that index again", f"{time.perf_counter() - started:.0f}"])
    print_table("Work done once", ["", "Seconds"], once)


def measure(options: argparse.Namespace) -> None:
    conversations = read_conversations("conversation", options.locomo)
    people = read_conversations("person", options.preferences) if options.preferences else []
    model = fetch_model(options.model)
    print(machine())
    with ExitStack() as stack:
        # mem0 keeps two pools for each thread.
        postgres = stack.enter_context(start_postgres("max_connections=400"))
        provider = stack.enter_context(start_provider('{"reply": "Noted."}'))
        searchers: dict[str, Searcher] = {}
        if not options.without_mem0:
            searchers[MEM0] = stack.enter_context(start_mem0(postgres, provider))

        def start(database: str | None, model: str) -> ReliantSearcher:
            url = database and postgres.create_database(database)
            server = start_reliant(provider, url, RELIANT_EMBEDDING_MODEL=model)
            return ReliantSearcher(stack.enter_context(server))

        alone, crowded = start("alone", model), start("crowded", model)
        searchers |= {POSTGRESQL: alone, SQLITE: start(None, model), WORDS: start("words", "none")}
        measure_recall(searchers, conversations, 4000)
        if people:
            measure_recall(searchers, people, 1000)

        queries = queries_of(conversations)
        queries = queries[:: max(1, len(queries) // options.queries)]
        timers = {name: partial(time_searches, each, queries) for name, each in searchers.items()}
        compare("Search of the same threads", timers, options.rounds)
        compare_cpu(searchers, postgres.pid, queries_of(conversations))
        measure_scale(alone, crowded, conversations, options)
        calls = {
            "Recall off": partial(alone.execute, queries, recall=False),
            "Recall on": partial(alone.execute, queries, recall=True),
        }
        compare("Execute on PostgreSQL, with a model that answers at once", calls, options.rounds)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("locomo", type=Path, help="a folder, as docs/recall.md describes")
    parser.add_argument("preferences", type=Path, nargs="?", help="another of the same shape")
    parser.add_argument("--model", default="Xenova/all-MiniLM-L6-v2", help="for Reliant")
    parser.add_argument("--without-mem0", action="store_true", help="measure Reliant alone")
    for flag, default, meaning in [
        ("--rounds", 5, "alternating rounds"),
        ("--queries", 150, "about this many searches in each round"),
        ("--long-turns", 100_000, "turns in the long thread"),
        ("--others", 100_000, "turns of other people"),
    ]:
        parser.add_argument(flag, type=positive, default=default, help=meaning)
    measure(parser.parse_args())


if __name__ == "__main__":
    run_benchmark(main)
