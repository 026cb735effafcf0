"""Made-up talk about a dozen subjects, which comes back to each as people do."""

from random import Random

SUBJECTS = [
    ("garden", "tomatoes compost seedlings hedge greenhouse slugs"),
    ("mortgage", "rate deposit lender valuation overpayment insurance"),
    ("marathon", "shoes pace blisters intervals gels taper"),
    ("kitchen", "worktop tiles plumber oven cupboards lighting"),
    ("holiday", "flights hostel passport luggage ferry museum"),
    ("thesis", "supervisor chapter citations survey deadline abstract"),
    ("puppy", "leash vaccines crate biscuits barking vet"),
    ("car", "tyres brakes battery mileage mechanic clutch"),
    ("wedding", "venue caterer invitations flowers speech photographer"),
    ("guitar", "strings chords amplifier scales tuner teacher"),
    ("bakery", "sourdough supplier invoices flour rota customers"),
    ("laptop", "backup keyboard charger updates screen warranty"),
]
_ASKED = [
    "I keep going back and forth on the {0} and the {1} for the {subject}.",
    "Should the {0} come before the {1}, or can it wait {n} days?",
    "Someone told me that the {0} matters more than the {1} for a {subject}.",
    "What would you do about the {0} with {n} euros to spend?",
]
_ANSWERED = [
    "Settle the {0} first, because it decides how much room is left for the {1}.",
    "Allow about {n} days for the {0}, and write down what changes as you go.",
    "With a {subject}, most trouble with the {0} turns out to start at the {1}.",
    "Compare two or three options for the {0} before you commit to any of them.",
    "If the {1} still worries you after that, ask someone who has seen it in person.",
]
_KNOWN = [
    "Has set aside {n} euros for the {subject}'s {0}.",
    "Cares more about the {0} than the {1} of the {subject}.",
    "Plans to deal with the {subject}'s {0} within {n} days.",
]
_RULE = "Rule {}: answer in plain words, say when you are unsure, and ask before you assume. "
EXCHANGES_PER_SUBJECT = 5


def _text(sentences: list[str], subject: int, chars: int, random: Random) -> str:
    """Whole sentences, until it is that long."""
    name, things = SUBJECTS[subject % len(SUBJECTS)]
    text = ""
    while len(text) < chars:
        two, number = random.sample(things.split(), 2), random.randrange(2, 900)
        text += random.choice(sentences).format(*two, subject=name, n=number) + " "
    return text.strip()


def exchanges(count: int, *, seed: int, asked: int, answered: int) -> list[tuple[str, str]]:
    """Questions and replies of about that many characters."""
    random = Random(seed)
    subjects = (number // EXCHANGES_PER_SUBJECT for number in range(count))
    return [
        (_text(_ASKED, each, asked, random), _text(_ANSWERED, each, answered, random))
        for each in subjects
    ]


def facts(count: int) -> list[str]:
    random = Random(0)
    return [_text(_KNOWN, number, 1, random) for number in range(count)]


def system_prompt(chars: int) -> str:
    return "".join(map(_RULE.format, range(chars)))[:chars].strip()
