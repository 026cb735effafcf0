"""Command-line flags that the benchmarks share."""

import argparse


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def parser_with_rounds(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--rounds", type=positive, default=5, help="alternating rounds")
    parser.add_argument("--calls", type=positive, default=1000, help="calls in each round")
    parser.add_argument("--callers", type=positive, default=32, help="calls at a time")
    return parser
