import csv
import re

import pytest
from django.core.management import CommandError
from hypothesis import given, settings
from hypothesis import strategies as st

from pals.legacy.cells import read_id, shown, still_shows, write_id
from tests.legacy.world import ANNAS, CHARLIE

AWKWARD_IDS = [
    *("007", "7", "+5511999998888", "12345678901234567890", "1E5", "2025-03-04", "3/4", "may-25"),
    *("=1+1", "-anna", "@anna", " anna ", "anna", "Anna", "TRUE", "'quoted", "[x]", "50%41"),
    *("José", "Łukasz", "李", "a;b", 'a"b', "a,b", "a\nb", "who?"),
]
AWKWARD_TEXTS = ["=HYPERLINK(1)", "\t+1", "@SUM(A1)", 'Ok;"=1+1"', "Mora em Łódź,\n花生", "007"]


@pytest.mark.parametrize(
    "saving",
    [
        {},
        {"delimiter": ";", "encoding": "cp1252"},
        {"delimiter": "\t", "encoding": "utf-16"},
        {"encoding": "utf-8-sig", "lineterminator": "\r", "quoting": csv.QUOTE_ALL},
        {"title": 'Our "plan", second draft\r\n,,,\r\n\r\n'},
        {"title": "sep=;\n", "delimiter": ";"},
    ],
    ids=str,
)
def test_a_plan_reads_the_same_however_it_was_saved(world, saving):
    expected = {}
    for number, participant in enumerate(AWKWARD_IDS):
        text = AWKWARD_TEXTS[number % len(AWKWARD_TEXTS)]
        world.add(f"{participant}-{CHARLIE}", text)
        expected[participant, CHARLIE] = ([text], [])
    rows = [
        {f" {name.title()}": cell for name, cell in sorted(row.items())}
        | {" Action": "PINNED ", "My notes": "fine"}
        for row in reversed(world.plan())
    ]
    rows.insert(3, dict.fromkeys(rows[0], ""))
    world.apply(rows, **saving)
    assert world.contents() == expected


@pytest.mark.parametrize(
    "cell",
    ["7", "5.512E+12", "1,00E+05", "3/4/2025", "May-25", "04-Mar", "TRUE", "#NAME?", "'007", "?"],
)
def test_an_id_that_a_spreadsheet_may_have_made_is_refused(world, cell):
    world.add("classroom-1", "In group B")
    with pytest.raises(CommandError, match=r"Line 2: participant: .*square brackets"):
        world.apply([{**world.plan()[0], "action": "pin", "pal": CHARLIE, "participant": cell}])


def test_a_typed_id_with_accents_needs_a_unicode_file(world):
    world.add("classroom-1", "In group B")
    rows = [{**world.plan()[0], "action": "pin", "pal": CHARLIE, "participant": "Şule"}]
    with pytest.raises(CommandError, match=r"Line 2: .*CSV UTF-8"):
        world.apply(rows, encoding="cp1254")
    world.apply(rows)
    assert list(world.contents()) == [("Şule", CHARLIE)]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda plan: b"PK\x03\x04" + plan, "Line 1: This is a workbook"),
        (lambda plan: b"", "no header row"),
        (lambda plan: plan.replace(b"participant", b"person"), "with the columns participant\\."),
        (lambda plan: plan.replace(b'"note"', b'"action"'), "Two columns are named action"),
        (lambda plan: plan + b'"a,b,c"', "Line 3: The whole row is in one cell"),
        (lambda plan: plan[:-9], "Line 2: Not valid CSV"),
        (lambda plan: plan.rstrip() + b",more", "Line 2: More cells than columns"),
    ],
)
def test_a_file_that_is_no_plan_gets_its_cause(world, damage, message):
    world.add(ANNAS, "Likes chess")
    world.plan()
    world.path.write_bytes(damage(world.path.read_bytes()))
    with pytest.raises(CommandError, match=message):
        world.apply()


TEXT = st.text(st.sampled_from("=+-@;,\"' \t\r\n%[]01Eaé") | st.characters(codec="utf-8"))


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(TEXT)
def test_any_id_comes_back_exactly_and_no_cell_can_start_a_formula(text):
    assert read_id(write_id(text), unicode=False) == text
    assert still_shows(shown(text).encode("cp1252", "replace").decode("cp1252"), text)
    for cell in (write_id(text), shown(text)):
        assert not re.search(r'(^|;)[\s"]*[=+@-]|[\t\r\n]', cell)
