import pytest

from tests.ranking.documents import facts, found, thread

SAID_AND_ASKED = [
    ("Moro em São Gonçalo", "sao goncalo"),
    ("Ele nasceu em Brasilia", "BRASÍLIA"),
    ("Eu trabalhava com as crianças", "onde ele trabalha?"),
    ("Preciso de mais informações", "informação"),
    ("Mis hermanas cantaban en el coro", "¿quién canta?"),
    ("Nous avons vendu les chevaux de l'écurie", "cheval"),
    ("C'est près de l’hôpital", "hopital"),
    ("Wir haben die Häuser nicht gekauft", "Haus"),
    ("Ich wohne in der Goethestraße", "goethestrasse"),
    ("Mieszkam w Łodzi", "lodzi"),
    ("İstanbul'da yaşıyorum", "istanbul"),
    ("Tôi sống ở Đà Nẵng", "da nang"),
    ("Cafe\u0301 Lumie\u0300re", "lumière"),
    ("У меня аллергия на орехи", "что с орехами?"),
    ("Μένω στην Αθήνα", "αθηνα"),
    ("我女儿对花生过敏", "花生"),
    ("我养了一只猫", "我的猫叫什么？"),
    ("我买了iPhone手机", "iphone"),
    ("来週は京都へ出張します", "出張はどこ？"),
    ("毎朝コーヒーを飲みます", "ｺｰﾋｰ"),
    ("저는 서울에서 살아요", "서울은"),
    ("ฉันแพ้ถั่วลิสง", "ถั่ว"),
    ("मुझे किताबें पसंद हैं", "किताब"),
    ("أسكن في القَاهِرَة", "قاهرة"),
    ("I bought a kayak", "what did I buy?"),
    ("We teach on Sundays", "who taught?"),
    ("She is studying hard", "studies"),
    ("My brother Will called", "Where is Will?"),
    ("Pizza night 🍕", "🍕"),
    ("Write to ines.k@example.org", "INES.K@example.org"),
    ("Write to zofia@example.com", "zofia"),
    ("Call +55 (11) 98765-4321", "11987654321"),
    ("Ring 07700900123", "+44 7700 900 123"),
    ("Invoice INV-2024-0017 is paid", "inv20240017"),
    ("Flight TP1357", "tp 1357"),
    ("It threw java.net.SocketTimeoutException", "socket timeout"),
    ("The XMLParser is slow", "xml parser"),
    ("A bad file descriptor", "BadFileDescriptor"),
    ("My ankle injury is healing", "injured"),
    ("אני גר בחיפה", "חיפה"),
    ("ירושלים יפה מאוד", "ולירושלים"),
    ("הדירה שלנו קטנה", "דירתי"),
    ("سافرت وبسيارتي الجديدة", "سيارة"),
    ("هذا كتاب قديم", "بكتابها"),
    ("ذهبت لدمشق", "دمشق"),
]
SMALL_TALK = ["Thanks, that is all for today", "学生们今天很忙", "Bom dia, tudo bem com você?"] * 5
TURNS = [said for said, _ in SAID_AND_ASKED] + SMALL_TALK


@pytest.mark.parametrize("build", [thread, facts])
@pytest.mark.parametrize(("said", "asked"), SAID_AND_ASKED)
def test_the_matching_turn_comes_first_among_fifty_in_mixed_languages(build, said, asked):
    assert TURNS[found(build(TURNS), asked)[0]] == said


@pytest.mark.parametrize(("said", "asked"), SAID_AND_ASKED)
def test_a_lone_fact_is_found(said, asked):
    assert found(facts([said]), asked) == [0]


@pytest.mark.parametrize(
    ("said", "asked"),
    [
        ("कुल", "कल"),
        ("かき", "かぎ"),
        ("I won't go", "win"),
        ("I don’t ski", "Don"),
        ("cart", "car"),
        ("internet", "interest"),
    ],
)
def test_a_word_that_only_looks_alike_is_not_found(said, asked):
    assert found(facts([said]), asked) == []


def test_stop_words_do_not_make_a_fact_relevant():
    assert found(facts(["What is the plan?", "The locker is 12"]), "what is the locker") == [1]
    assert found(facts(["Qual é o nome da rua?", "O gato dorme"]), "qual é o meu gato") == [1]


def test_a_query_of_stop_words_alone_is_still_searched_for():
    assert found(facts(["I saw The Who", "I saw Blur"]), "the who") == [0]


def test_another_languages_stop_word_is_an_ordinary_word():
    assert found(facts(["My son is ten", "My niece is six"]), "son age") == [0]


def test_a_whole_address_outranks_its_scattered_parts():
    index = facts(["ana.lima@example.org", "lima.ana@example.org"])
    assert found(index, "ana.lima@example.org") == [0, 1]


NAMES = ["F#", "C#", "C++", "C", "F", "A+", "A-", "A*", ".NET", "net", "R&D", "R"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("asked", ["{}", "Do I like {}?"])
def test_a_name_keeps_its_symbols(name, asked):
    index = facts([f"I like {each}." for each in NAMES])
    assert NAMES[found(index, asked.format(name))[0]] == name


@pytest.mark.parametrize(
    ("said", "asked"), [("C++17", "c++"), ("F#/C#", "c#"), ("Notepad++", "notepad"), ("F♯", "F#")]
)
def test_a_name_with_symbols_is_found_as_people_write_it(said, asked):
    assert found(facts([said, "C and F"]), asked) == [0]
