"""Telling whether a text may say a fact."""

import pytest

from memory import clues

# A fact, a text that says it, and one that only looks like it.
CASES = [
    ("Lives in Bruges", "How is BRUGES today?", "I live in hope"),
    ("Likes tea", "Try these teas", "I like my team, and steak"),
    ("Is allergic to peanuts", "No peanut butter for you", "It is up to you"),
    ("Has two cats", "How is the cat?", "The category has changed"),
    ("Is called Will", "Hello, Will", "What is it called?"),
    ("Is 42", "At 42 you are young", "Room 1420 is free"),
    ("Earns 65,000", "So 65000 a year", "It costs 12,000"),
    ("Phone: +351 912 345 678", "I will ring 912345678", "I will ring 933 111 222"),
    ("Mora em São Gonçalo", "Como está Sao Goncalo?", "Ela mora em Braga"),
    ("Ist allergisch gegen Nüsse", "Deine Nussallergie", "Ich bin gegen Montag"),
    ("Живёт в Риге", "Как там Рига?", "Он живёт в Москве"),
    ("对花生过敏", "别吃花生酱", "我的学生很好"),
    ("我养了一只猫", "你的猫好吗", "我有一只狗"),
    ("金沢に住んでいる", "金沢の天気は雨です", "東京に住んでいる"),
    ("서울에 삽니다", "서울은 어때요?", "부산에 삽니다"),
    ("גר בחיפה", "חיפה יפה", "אני גר בעכו"),
    ("يسكن في القاهرة", "كيف الجو بالقاهرة؟", "يسكن في دبي"),
    ("दिल्ली में रहता है", "दिल्ली कैसी है?", "वह पुणे में रहता है"),
    ("แพ้ถั่ว", "อย่ากินถั่วนะ", "วันนี้อากาศดี"),
    ("🥜", "No 🥜 for you", "No 🍎 for you"),
]


@pytest.mark.parametrize(("fact", "says_it", "does_not"), CASES)
def test_a_fact_is_found_in_any_script_and_form(fact, says_it, does_not):
    its = clues.of_fact(fact)
    assert clues.found_in(fact, its) and clues.found_in(says_it, its)
    assert not clues.found_in(does_not, its)


def test_a_quote_counts_only_where_it_puts_the_fact_in_other_words():
    assert clues.found_in("金沢は雨", clues.of_fact("Moved to Kanazawa", ["金沢に引っ越しました"]))
    assert not clues.found_in("Your dog", clues.of_fact("Is a nurse", ["I'm a nurse with a dog"]))


def test_what_a_correction_keeps_is_no_clue_unless_nothing_else_is():
    its = clues.of_fact("Is allergic to nuts", corrected="Is allergic to shellfish")
    assert clues.found_in("No nuts", its) and not clues.found_in("Your shellfish allergy", its)
    assert clues.found_in("No nuts", clues.of_fact("Eats nuts", corrected="Eats no nuts"))
