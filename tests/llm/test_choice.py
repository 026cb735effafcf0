from importlib.util import find_spec

import pytest

from reliant import llm
from reliant.llm import ModelRef, ProviderError, embedded
from tests.llm.asking import failure

needs_extra = pytest.mark.skipif(not find_spec("mistralrs"), reason="needs the embedded extra")


@pytest.fixture(autouse=True)
def nothing_configured(settings, tmp_path):
    settings.LLM_PROVIDERS = {
        name: {"api_key": "", "base_url": "", "default_model": ""} for name in llm.PROVIDERS
    }
    settings.DEFAULT_MODEL = ""
    settings.DATA_DIR = tmp_path


def test_a_model_name_may_hold_colons():
    assert llm.parse_model("local:qwen3:8b") == ("local", "qwen3:8b")
    assert llm.parse_model("groq") == ("groq", "")
    assert str(llm.resolve_model("local:qwen3:8b")) == "local:qwen3:8b"


@pytest.mark.parametrize("spec", ["", "gpt-6-luna", "OpenAI:x", ":x"])
def test_an_unknown_provider_is_told_the_known_ones(spec):
    with pytest.raises(ValueError, match="anthropic, openai"):
        llm.parse_model(spec)


def test_the_operators_default_model_replaces_the_built_in_one(settings):
    assert llm.resolve_model("anthropic").name.startswith("claude-")
    settings.LLM_PROVIDERS["anthropic"]["default_model"] = "chosen"
    assert llm.resolve_model("anthropic") == ModelRef("anthropic", "chosen")


def test_local_has_no_built_in_model():
    with pytest.raises(ProviderError, match="LOCAL_DEFAULT_MODEL"):
        llm.resolve_model("local")


def test_the_default_is_the_setting_or_else_the_first_configured_provider(settings):
    settings.LLM_PROVIDERS["mistral"]["api_key"] = "m"
    settings.LLM_PROVIDERS["gemini"]["api_key"] = "g"
    assert llm.configured_providers() == ["gemini", "mistral"]
    assert llm.default_model().provider == "gemini"
    settings.DEFAULT_MODEL = "mistral:large"
    assert llm.default_model() == ModelRef("mistral", "large")


@pytest.mark.parametrize("value", ["", "gpt-6-luna"])
def test_a_missing_or_wrong_default_names_its_setting(settings, value):
    settings.DEFAULT_MODEL = value
    with pytest.raises(ProviderError, match="RELIANT_DEFAULT_MODEL") as caught:
        llm.default_model()
    assert caught.value.kind == "unconfigured"


@pytest.mark.parametrize(
    ("values", "setting"),
    [
        ({}, "LOCAL_BASE_URL"),
        ({"base_url": "127.0.0.1:11434/v1"}, "LOCAL_BASE_URL"),
        ({"base_url": "http://127.0.0.1:port/v1"}, "LOCAL_BASE_URL"),
        ({"base_url": "http://me:secret@127.0.0.1/v1"}, "LOCAL_BASE_URL"),
        ({"base_url": "http://127.0.0.1/v1", "api_key": "secret\nline"}, "LOCAL_API_KEY"),
        ({"base_url": "http://127.0.0.1/v1", "api_key": "“secret”"}, "LOCAL_API_KEY"),
    ],
)
def test_a_wrong_setting_is_named_but_not_shown(settings, values, setting):
    settings.LLM_PROVIDERS["local"] |= values
    llm.warm_up()
    with pytest.raises(ProviderError, match=setting) as caught:
        llm.check_configured(ModelRef("local", "any"))
    assert "secret" not in str(caught.value)


def test_a_provider_with_no_key_is_not_called(provider, settings):
    settings.LLM_PROVIDERS = provider.settings
    settings.LLM_PROVIDERS["groq"]["api_key"] = ""
    error = failure("groq")
    assert (error.kind, error.retryable) == ("unconfigured", False)
    assert "GROQ_API_KEY" in str(error)
    assert provider.requests == []


@needs_extra
def test_a_request_never_downloads_the_embedded_model(tmp_path):
    assert "not been downloaded" in str(failure("embedded"))
    assert list(tmp_path.iterdir()) == []


def test_a_request_cannot_name_another_embedded_model_or_folder(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    message = str(failure(f"embedded:{tmp_path}"))
    assert "runs only the model" in message
    assert llm.resolve_model("embedded").name in message


@needs_extra
def test_the_embedded_model_is_the_last_choice(settings, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    settings.LLM_PROVIDERS["embedded"]["default_model"] = str(tmp_path)
    assert llm.default_model() == ModelRef("embedded", str(tmp_path))
    settings.LLM_PROVIDERS["groq"]["api_key"] = "g"
    assert llm.default_model().provider == "groq"


@needs_extra
def test_a_folder_with_no_model_cannot_be_downloaded(settings, tmp_path):
    settings.LLM_PROVIDERS["embedded"]["default_model"] = str(tmp_path / "absent")
    with pytest.raises(embedded.DownloadFailed, match="absent"):
        embedded.download()
    assert not embedded.is_downloaded()


def test_an_address_that_cannot_be_parsed_names_its_setting(settings):
    settings.LLM_PROVIDERS["local"]["base_url"] = "http://127.0.0.999/v1"
    llm.warm_up()
    assert "LOCAL_BASE_URL" in str(failure("local:any"))
