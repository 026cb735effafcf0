from argparse import ArgumentParser, FileType
from collections import Counter, defaultdict
from dataclasses import asdict
from typing import Any, TextIO

from django.core.management import CommandError

from memory.learning import scoring
from reliant import llm
from reliant.lib import jsontext
from reliant.projects.commands import ServiceCommand

ROW = "{:<14}{:>10}{:>12}{:>10}{:>17}{:>17}{:>8}"
HEADINGS = ("Exchanges", "Facts kept", "Invented", "Rightly retired", "Wrongly retired", "Failed")


class Command(ServiceCommand):
    help = "Score how well a model learns, on model-labelled exchanges. No memory is touched."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "model", nargs="?", default="", help="provider or provider:model; else the default"
        )
        languages = sorted({exchange.language for exchange in scoring.exchanges()})
        parser.add_argument("--language", choices=languages, help="only this language")
        parser.add_argument("--limit", type=int, metavar="N", help="only N, evenly spread")
        parser.add_argument(
            "--details",
            metavar="FILE",
            type=FileType("w", encoding="utf-8"),
            help="write what was learned from each exchange, as JSON Lines",
        )

    def prepare(self) -> None:
        """It needs no tables."""

    def handle(self, *args: Any, details: TextIO | None, **options: Any) -> None:
        try:
            model = llm.configured_model(options["model"])
        except (ValueError, llm.ProviderError) as error:
            raise CommandError(str(error)) from None
        chosen = self.choose(options["language"], options["limit"])
        outcomes = []
        with self.progress(str(model), "exchanges", len(chosen)) as progress:
            for exchange in chosen:
                outcomes.append(outcome := scoring.try_exchange(exchange, model))
                if details:
                    record = asdict(outcome) | {"counts": outcome.counts}
                    print(jsontext.dumps(record), file=details, flush=True)
                progress.update()
        errors = Counter(outcome.error for outcome in outcomes if outcome.error)
        if errors.total() == len(outcomes):
            raise CommandError(f"No exchange could be scored. {outcomes[-1].error}")
        self.report(outcomes)
        for cause, count in errors.most_common():
            self.stdout.write(f"{count} failed: {cause}")

    def choose(self, language: str | None, limit: int | None) -> list[scoring.Exchange]:
        found = [each for each in scoring.exchanges() if language in (None, each.language)]
        if limit is None or limit >= len(found):
            return found
        if limit < 1:
            raise CommandError("--limit must be at least 1.")
        # Kind by kind, so that even steps do not meet the same few kinds in every language.
        found.sort(key=lambda each: each.kind)
        return [found[step * len(found) // limit] for step in range(limit)]

    def report(self, outcomes: list[scoring.Outcome]) -> None:
        for heading in ("language", "kind"):
            groups: dict[str, Counter[str]] = defaultdict(Counter)
            for outcome in outcomes:
                groups[getattr(outcome.exchange, heading)].update(outcome.counts)
            self.stdout.write(ROW.format(heading.title(), *HEADINGS))
            for name, counts in sorted(groups.items()):
                self.write_row(name, counts)
            self.stdout.write("")
        total = sum((outcome.counts for outcome in outcomes), Counter[str]())
        self.write_row("All", total)
        self.stdout.write(f"Claims rejected: {total['rejected']}. Tokens: {total['tokens']:,}.")

    def write_row(self, name: str, counts: Counter[str]) -> None:
        self.stdout.write(
            ROW.format(
                name,
                counts["exchanges"],
                f"{counts['kept']}/{counts['facts']}",
                counts["invented"],
                f"{counts['rightly_retired']}/{counts['outdated']}",
                counts["wrongly_retired"],
                counts["failed"],
            )
        )
