import pytest

FORM = "application/x-www-form-urlencoded"
PARTS = "multipart/form-data; boundary=b"


def part(disposition, content="x"):
    return f"--b\r\nContent-Disposition: form-data; {disposition}\r\n\r\n{content}\r\n--b--\r\n"


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize(
    "kind",
    [
        "a/b; x*=nope'en'%41",
        "a/b; x*0=a; x*=b",
        "a/b; charset*=utf-8''%00",
        "a/b; charset=hex",
        f"{FORM}; charset=latin-1",
    ],
)
def test_a_content_type_that_cannot_be_used_is_named(api, method, kind):
    for path in ("/admin/login/?next=/admin/", "/docs", "/static/dashboard/logo.svg"):
        response = api.request(method, path, content="a=1", headers={"Content-Type": kind})

        assert response.status_code == 400
        assert response.text.startswith("The Content-Type header ")


@pytest.mark.parametrize(
    ("kind", "body", "problem"),
    [
        ("multipart/form-data", "a=1", "malformed"),
        (PARTS, part('name="q"; x*0=a; x*=b'), "malformed"),
        (PARTS, part('name="q"; filename="f"', "a" * 2**21), "over the limit of 2,097,152 bytes"),
        (FORM, "q=" + "a" * 2**21, "over the limit of 2,097,152 bytes"),
        (FORM, "a=1&" * 1001, "over the limit of 1,000 fields"),
    ],
    ids=range(5),
)
def test_a_form_that_cannot_be_read_is_told_why(api, kind, body, problem):
    response = api.post("/admin/login/", content=body, headers={"Content-Type": kind})

    assert response.status_code == 400
    assert response.text == f"The body is {problem}. Nothing was changed.\n"


def test_a_query_with_too_many_fields_is_told_the_limit(api):
    response = api.get("/admin/login/?" + "a=1&" * 1001)

    assert response.status_code == 400
    assert "query is over the limit of 1,000 fields" in response.text


def test_any_spelling_of_utf_8_is_read(api):
    for charset in ("UTF-8", "utf8", '"utf-8"'):
        headers = {"Content-Type": f"{FORM}; charset={charset}"}
        assert api.get("/admin/login/", headers=headers).status_code == 200


def test_a_session_cookie_with_nul_in_it_signs_nobody_in(api):
    response = api.get("/admin/", headers={"Cookie": r'sessionid="\000aaaaaaaaaaa"'})

    assert response.headers["Location"].startswith("/admin/login/")


def test_an_unknown_host_is_told_the_setting(api, settings):
    settings.ALLOWED_HOSTS = ["127.0.0.1"]

    response = api.get("/admin/login/")

    assert response.status_code == 400
    assert "ALLOWED_HOSTS" in response.text
