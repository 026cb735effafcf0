"""Messages as people send them, one a line in the two files beside this one. Model-labelled.

A secret is between ⟦ and ⟧. ~40~ stands for that many random letters and digits, ~h40~ for
hexadecimal ones and ~U16~ for capitals, so that no scanner takes the files for a leak.
"""

import random
import re
import string
from pathlib import Path

from reliant.lib.masking import DEFAULT_KINDS, Masker

ALPHABETS = {
    "": string.ascii_letters + string.digits,
    "h": "0123456789abcdef",
    "U": string.ascii_uppercase,
}


def messages(name):
    chance = random.Random(1)

    def filled(gap):
        return "".join(chance.choices(ALPHABETS[gap[1]], k=int(gap[2])))

    lines = Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()
    found = [re.sub(r"~([hU]?)(\d+)~", filled, line) for line in lines if line[0] != "#"]
    assert len(found) > 150
    return [re.sub(r"(?<!\\)\\n", "\n", each).replace(r"\\n", r"\n") for each in found]


def test_no_part_of_a_secret_is_left():
    left = []
    for marked in messages("secrets.txt"):
        masked = Masker(DEFAULT_KINDS).text(re.sub("[⟦⟧]", "", marked))
        secrets = re.findall("⟦(.*?)⟧", marked)
        if any(each[:6] in masked or each[-6:] in masked for each in secrets):
            left.append(masked)
        assert Masker(DEFAULT_KINDS).text(masked) == masked
    assert left == []


def test_what_only_resembles_one_stays():
    harmless = messages("harmless.txt")
    assert [Masker(DEFAULT_KINDS).text(text) for text in harmless] == harmless
