import pytest

from reliant.privacy import near_matches as module
from reliant.privacy.erasure import begin_erasure
from reliant.privacy.receipts import Actor
from reliant.projects.people import ensure_person

PEOPLE = ["ines_k", "João Silva", "anna@example.com", "user-1234", "42", "张伟", "---", "a%"]


def near(api, identifier, **options):
    return [each.identifier for each in module.near_matches(api.project.pk, identifier, **options)]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Ines_K", "ines_k"),
        (" ines k ", "ines_k"),
        ("ines-k", "ines_k"),
        ("inse_k", "ines_k"),
        ("joao.silva", "João Silva"),
        ("anna@exmaple.con", "anna@example.com"),
        ("anna@example.com\u200b", "anna@example.com"),
        ("USER1243", "user-1234"),
        ("#42", "42"),
        ("张 伟", "张伟"),
        ("43", None),
        ("ines_k", None),
        ("someone", None),
        ("%", None),
        ("", None),
        ("\0", None),
    ],
)
def test_it_suggests_what_was_probably_meant(api, typed, meant):
    for person in PEOPLE:
        ensure_person(api.project.pk, person)

    assert near(api, typed) == ([meant] if meant else [])


def test_the_closest_come_first_wherever_they_are_stored(api, monkeypatch):
    monkeypatch.setattr(module, "_CHUNK", 2)
    for person in ("user-1111", "user-1212", "USER_1234", "user-1235", "User-1234"):
        ensure_person(api.project.pk, person)

    assert near(api, "user-1234", limit=3) == ["User-1234", "USER_1234", "user-1235"]


def test_it_offers_nobody_from_another_project_and_nobody_erased(api, other_api):
    ensure_person(other_api.project.pk, "anna")
    ensure_person(api.project.pk, "ANNA")
    begin_erasure(api.project.pk, "ANNA", Actor.staff("sam"))

    assert near(api, "Anna") == []
