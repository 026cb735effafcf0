"""What counts as a secret. In each sentence, the part between ⟦ and ⟧ is the one to be masked."""

import random
import re

import pytest

from benchmarks.masking import harmless_codes
from reliant.lib.masking import DEFAULT_KINDS, KINDS, Masker
from tests.masking.samples import API_KEY, CARD, KEY_LINES, PRIVATE_KEY, TAIL, TOKEN

EVERY_KIND = " ".join(KINDS)

SECRETS = {
    "card": [
        f"⟦{CARD}⟧",
        "⟦4111111111111111⟧",
        "Use ⟦5555-5555-5555-4444⟧, please.",
        "For my order please use ⟦4111.1111.1111.1111⟧.",
        "⟦3782 822463 10005⟧ or ⟦378282246310005⟧",
        "Diners ⟦30569309025904⟧",
        "⟦2223 0031 2200 3222⟧",
        "My card is ⟦2223003122003222⟧",
        "card #⟦6011111111111117⟧",
        f"⟦{CARD}⟧ 12/28 cvv ⟦123⟧",
        f"⟦{CARD}⟧ ⟦5555 5555 5555 4444⟧",
        f"exp 12/2028, card ⟦{CARD}⟧ 1228",
        f"我的卡号是⟦{CARD}⟧请保存",
        "⟦４１１１１１１１１１１１１１１１⟧",
        "⟦4111\xa01111\xa01111\xa01111⟧",
        "cartão: ⟦6362970000457013⟧",
        "Ana,⟦4111111111111111⟧,12/28",
    ],
    "api_key": [
        f"Here: ⟦{API_KEY}⟧.",
        f"密钥是⟦{API_KEY}⟧谢谢",
        f"ANTHROPIC=⟦sk-ant-api03-{TAIL}-{TAIL}⟧",
        f"git clone https://⟦ghp_{TAIL}⟧@github.com/a/b",
        f"⟦sk_{'live'}_{TAIL}⟧ and ⟦AKIA{'IOSFODNN7EXAMPLE'}⟧",
        f"⟦AIza{TAIL[:35]}⟧, ⟦xoxb-{'123456789012'}-{TAIL}⟧, ⟦hf_{TAIL}⟧, ⟦rel_{'0f' * 16}⟧",
        f"Authorization: Bearer ⟦{TOKEN}⟧",
        f'curl -H "Authorization: Bearer ⟦{TAIL}⟧"',
        "Authorization: Basic ⟦YW5hOmh1bnRlcjIyMg==⟧",
        f"my api key is ⟦{TAIL}⟧.",
        f'{{"client_secret": "⟦{TAIL}⟧"}}',
        "aws_secret_access_key = ⟦wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY⟧",
        f"https://hooks.slack.com/services/⟦T0000/B0000/{TAIL}⟧",
    ],
    "private_key": [
        f"It is\n⟦{PRIVATE_KEY}⟧\nThanks",
        f'{{"pem": "⟦{PRIVATE_KEY.replace(chr(10), chr(92) + "n")}⟧"}}',
        f"⟦{PRIVATE_KEY.partition(KEY_LINES)[0]}{KEY_LINES.strip()}⟧\nand the rest is cut off",
    ],
    "url_credentials": [
        "postgres://app:⟦s3cr3t⟧@db.example.com/shop",
        "postgres://postgres:⟦postgres⟧@localhost/postgres",
        "redis://:⟦p@ss!word⟧@cache:6379",
        f"https://example.com/a?page=2&sig=⟦{TAIL}⟧&x=1",
    ],
    "password": [
        "my password is ⟦hunter2⟧",
        "My password is ⟦hunter2⟧. Why does ⟦hunter2⟧ fail, when hunter22 works?",
        "The password for my bank account is ⟦Tr0ub4dor&3⟧, I think",
        "my password is ⟦swordfish⟧ and it fails",
        'The passphrase is "⟦correct horse battery staple⟧".',
        "Password: ⟦Winter2026!⟧",
        "user: ana\npassword: ⟦sunshine⟧\nhost: db",
        "DB_PASSWORD=⟦swordfish⟧ make run",
        '{"password": "⟦open sesame⟧"}',
        "I changed my password to ⟦hunter2⟧ today",
        "log in as ana with password ⟦hunter2⟧",
        "minha senha é ⟦abacaxi123⟧",
        "a senha do wifi é ⟦goiabinha⟧",
        "mi contraseña es ⟦gato1234⟧",
        "mon mot de passe est ⟦Soleil75⟧",
        "Mein Passwort lautet ⟦Sommer24⟧",
        "мой пароль: ⟦qwerty123⟧",
        "我的密码是⟦abc12345⟧请记住",
        "パスワードは⟦sakura99⟧です",
        "my PIN is ⟦4821⟧.",
        "the passcode is ⟦482193⟧",
    ],
    "iban": [
        "Pay ⟦DE89 3704 0044 0532 0130 00⟧ by then",
        "⟦GB82WEST12345698765432⟧ and ⟦be68 5390 0754 7034⟧ from now",
    ],
    "national_id": [
        "⟦529.982.247-25⟧",
        "meu CPF é ⟦52998224725⟧",
        "⟦536-90-4399⟧ or SSN ⟦536904399⟧",
        "DNI ⟦54362315K⟧, codice ⟦RCCMNL83S18D969H⟧",
        "身份证⟦360426199101010071⟧号",
    ],
}

HARMLESS = [
    "4111 1111 1111 1112",
    "Order 4111111111111111 is late",
    "My card was charged for order number: 4111111111111111",
    "orders 5555555555554444, 4111111111111111 and 4012888888881881",
    "ORD-4111111111111111 or #4111111111111111",
    "0.4111111111111111 and 4111111111111111.5",
    "9400 4111 1111 1111 1111 00",
    "XX89 4111 1111 1111 1111 00",
    "My card failed, call +4222222222222 or 5511999998888",
    "My card ends in 1111, and expires 12/28",
    "At 1735689600007, or 20270102153006",
    "a4111111111111111f",
    "I forgot my password",
    "My password is wrong.",
    "my password is expired",
    "The password is not working, and my new password is too weak!",
    "My password is incorrect and I am locked out",
    "The password is case-sensitive.",
    "Your password is 12 characters long",
    "What if my password is compromised?",
    "The password reset link is https://example.com/reset",
    "I forgot the password for it, and my order is A88213",
    "Reset password INC0012345",
    "I need a password to log in. Send the password to ana@example.com",
    "minha senha é muito fraca, a senha é inválida",
    "Mein Passwort ist abgelaufen.",
    'password = request.form["password"]',
    "def login(user: str, password: str) -> None: connect(password=password, token=None)",
    "password: ${DB_PASSWORD}\npassword: ********\npassword=<password>\npassword: required",
    'password: "must be at least 8 characters"',
    "The passenger is Ana. My pin is 560001. Compass: north",
    "api_key = os.environ.OPENAI_API_KEY, or api_key=YOUR_API_KEY_HERE",
    "The secret is understanding-your-customers",
    "pip install sk-learn-for-absolute-beginners",
    f"pk_live_{TAIL} and commit {'3c6cb0e9' * 5}",
    "It starts with -----BEGIN PRIVATE KEY----- and ends with -----END PRIVATE KEY-----.",
    "http://localhost:3000?email=ana@example.com https://example.com/?key=blue-suede-shoes",
    "postgres://app:${PASSWORD}@db/shop ssh://git@example.com:22/a",
    "Call 52998224725",
]


@pytest.mark.parametrize(
    ("kind", "marked"), [(kind, each) for kind, texts in SECRETS.items() for each in texts]
)
def test_a_secret_is_masked_and_the_rest_stays(kind, marked):
    text, expected = re.sub("[⟦⟧]", "", marked), re.sub("(?s)⟦.*?⟧", f"[redacted:{kind}]", marked)

    assert Masker(EVERY_KIND).text(text) == expected
    assert Masker(EVERY_KIND).text(expected) == expected
    assert f"[redacted:{kind}]" not in Masker(EVERY_KIND.replace(kind, "")).text(text)


@pytest.mark.parametrize("text", HARMLESS)
def test_what_only_resembles_a_secret_stays(text):
    assert Masker(EVERY_KIND).text(text) == text


def test_ibans_and_national_ids_stay_by_default():
    text = "DE89 3704 0044 0532 0130 00 and 529.982.247-25"
    assert Masker(DEFAULT_KINDS).text(text) == text


def test_fewer_than_one_in_ten_thousand_harmless_codes_is_masked():
    codes = [text for _, text in harmless_codes(20_000, random.Random(7))]
    assert sum(Masker(DEFAULT_KINDS).text(text) != text for text in codes) < 2


def test_a_later_text_cannot_repeat_a_secret_in_whole_or_in_part():
    masker = Masker(DEFAULT_KINDS)
    masker.text(f"my password is card, no, my password is hunter2. {CARD} {API_KEY}")

    later = masker.text(f"hunter2, order {CARD.replace(' ', '')} and {API_KEY[:20]}…")

    assert later == "[redacted:password], order [redacted:card] and [redacted:api_key]…"
    assert masker.text(later) == later


def test_in_json_a_field_is_known_by_its_name_and_a_number_is_masked_too():
    masker = Masker(DEFAULT_KINDS)
    kept = {"order_id": "5555555555554444", "total": 4111, "password_strength": "weak", "ok": True}
    value = {"note": "Try swordfish", "password": "swordfish", "cards": [4111111111111111], **kept}

    assert masker.value(value) == {
        "note": "Try [redacted:password]",
        "password": "[redacted:password]",
        "cards": ["[redacted:card]"],
        **kept,
    }
    assert masker.counts == {"card": 1, "password": 1}


def test_two_secrets_that_name_fields_keep_both_values():
    masked = Masker(DEFAULT_KINDS).value({CARD: 1, "5555 5555 5555 4444": 2})
    assert list(masked.values()) == [1, 2] and "1111" not in repr(masked)
