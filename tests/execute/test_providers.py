"""What real providers want and answer, in the words of their own errors."""

import json
from unittest.mock import patch

import pytest

from tests.llm.asking import ask
from tests.support.api import JOAO
from tests.support.provider import Reply

EXAMPLES = [{"input": f"Example {n}", "output": JOAO | {"name": f"N{n}"}} for n in range(2)]


@pytest.fixture
def call(api, provider):
    """A call for someone who has four turns of history."""
    api.create_schema(memory_enabled=True, system_prompt="Extract.")
    provider.respond_with(lambda request: JOAO)
    for number in range(4):
        api.execute(f"turn {number}", end_user_id="ana")
    provider.requests.clear()
    return lambda **fields: api.execute("Now", end_user_id="ana", **fields).json()


def limit_of(request):
    return request.body.get("max_tokens") or request.body["max_completion_tokens"]


def sent(provider):
    return [(limit_of(each), each.prompt.count("<turn ")) for each in provider.requests]


# Each is a context or an allowance of 4,096 tokens, and how its owner refuses more.
TOO_MUCH = {
    "vllm old": "This model's maximum context length is 4096 tokens. However, you requested "
    "{total} tokens ({prompt} in the messages, {limit} in the completion). Please reduce the "
    "length of the messages or completion.",
    "vllm": "'max_tokens' or 'max_completion_tokens' is too large: {limit}. This model's maximum "
    "context length is 4096 tokens and your request has {prompt} input tokens ({limit} > 4096 - "
    "{prompt}).",
    "vllm at least": "This model's maximum context length is 4096 tokens. However, you requested "
    "{limit} output tokens and your prompt contains at least 1 input tokens.",
    "vllm limit": "max_tokens={limit} cannot be greater than max_model_len=max_total_tokens=4096.",
    "groq": "Request too large for model `m` in organization `org_1` service tier `on_demand` on "
    "tokens per minute (TPM): Limit 4096, Requested {total}, please reduce your message size.",
}


def small_server(wording, tokens_per_turn):
    def answer(request):
        prompt, limit = 100 + tokens_per_turn * request.prompt.count("<turn "), limit_of(request)
        if prompt + limit <= 4096:
            return JOAO
        said = TOO_MUCH[wording].format(prompt=prompt, limit=limit, total=prompt + limit)
        return Reply(status=413 if wording == "groq" else 400, error=said)

    return answer


@pytest.mark.parametrize("wording", TOO_MUCH)
@pytest.mark.parametrize(("tokens_per_turn", "injected"), [(200, 4), (950, 2)])
def test_the_output_limit_is_lowered_and_history_goes_only_if_that_is_not_enough(
    call, provider, wording, tokens_per_turn, injected
):
    provider.respond_with(small_server(wording, tokens_per_turn))
    reply = call(provider="groq" if wording == "groq" else "local", options={"max_retries": 1})
    assert (reply["status"], reply["metadata"]["memory"]["injected"]) == ("SUCCESS", injected)
    assert limit_of(provider.requests[-1]) >= 512
    assert all(request.native_schema for request in provider.requests)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("groq", "`max_completion_tokens` must be less than or equal to `4096`, the maximum value"),
        ("openai", "max_tokens is too large: 8192. This model supports at most 4096 completion"),
        ("anthropic", "max_tokens: 8192 > 4096, which is the maximum allowed number of output"),
    ],
)
def test_a_models_own_output_limit_is_taken_from_its_error(call, provider, name, said):
    provider.reply(Reply(status=400, error=said))
    assert call(provider=name)["status"] == "SUCCESS"
    assert sent(provider) == [(8192, 4), (4096, 4)]


@pytest.mark.parametrize(
    ("limit", "requested", "then"), [(8192, 31_000, (8192, 2)), (90_000, 90_000, (15_000, 4))]
)
def test_a_request_larger_than_openais_allowance_is_made_smaller_with_no_pause(
    call, provider, limit, requested, then
):
    said = (
        "Request too large for gpt-6-luna on tokens per min (TPM): Limit 30000, "
        f"Requested {requested}. The input or output tokens must be reduced."
    )
    provider.reply(Reply(status=429, error={"code": "rate_limit_exceeded", "message": said}))
    with patch("reliant.llm.retrying.sleep") as sleep:
        assert call(options={"max_tokens": limit})["status"] == "SUCCESS"
    assert (sent(provider), sleep.called) == ([(limit, 4), then], False)


def test_geminis_retry_delay_is_read_from_the_body(call, provider):
    details = [
        {"@type": "type.googleapis.com/google.rpc.Help"},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "12.5s"},
    ]
    provider.reply(Reply(status=429, error={"code": 429, "message": "Quota", "details": details}))
    with patch("reliant.llm.retrying.sleep") as sleep:
        assert call(provider="gemini")["status"] == "SUCCESS"
    sleep.assert_called_once_with(12.5)


@pytest.mark.parametrize("name", ["anthropic", "openai"])
@pytest.mark.parametrize(
    ("text", "reasoning_tokens", "blamed"), [("", 0, True), ('{"na', 98, True), ('{"na', 9, False)]
)
def test_thinking_is_named_when_it_used_the_limit(
    call, provider, name, text, reasoning_tokens, blamed
):
    cut = Reply(text, finish="truncated", output_tokens=100, reasoning_tokens=reasoning_tokens)
    provider.reply(cut)
    message = call(provider=name, options={"max_retries": 1})["error_message"]
    assert "truncated" in message
    assert ("thinking" in message and "options.reasoning_effort" in message) == blamed


@pytest.mark.parametrize(("effort", "for_anthropic"), [("high", "high"), ("none", "low")])
def test_the_reasoning_effort_goes_in_each_providers_field(call, provider, effort, for_anthropic):
    for name in ("openai", "gemini", "anthropic"):
        call(provider=name, options={"reasoning_effort": effort})
    openai, gemini, anthropic = provider.requests
    assert openai.body["reasoning_effort"] == gemini.body["reasoning_effort"] == effort
    assert anthropic.body["output_config"]["effort"] == for_anthropic
    assert anthropic.native_schema


def test_an_unknown_effort_is_refused_and_one_that_a_model_lacks_is_left_out(call, provider):
    assert "xhigh" in call(options={"reasoning_effort": "extreme"})["message"]
    provider.reply(Reply(status=400, error="Unsupported value: 'reasoning_effort' is not 'max'"))
    for effort in ("max", "max", "low"):
        assert call(options={"reasoning_effort": effort})["status"] == "SUCCESS"
    efforts = [each.body.get("reasoning_effort") for each in provider.requests]
    assert efforts == ["max", None, None, "low"]


def test_a_temperature_refused_while_thinking_is_still_sent_without_it(call, provider):
    provider.reply(Reply(status=400, error="'temperature' is not supported with this model."))
    call(model="thinks", options={"temperature": 0.4})
    call(model="thinks", options={"temperature": 0.4, "reasoning_effort": "none"})
    assert [each.body.get("temperature") for each in provider.requests] == [0.4, None, 0.4]


def test_a_key_with_no_workspace_is_not_called_a_bad_key(call, provider):
    said = (
        "This API key is not scoped to a workspace, so this request must include the "
        "anthropic-workspace-id header with the ID of the workspace to use."
    )
    provider.reply(Reply(status=400, error=said))
    message = call(provider="anthropic")["error_message"]
    assert "ANTHROPIC_CUSTOM_HEADERS" in message and "refused the key" not in message
    assert len(provider.requests) == 1


def test_azures_content_filter_is_a_refusal(api, call, provider):
    error = {"code": "content_filter", "param": "prompt", "message": "The response was filtered"}
    provider.reply(Reply(status=400, error=error))
    log = api.get(f"/executions/{call()['metadata']['execution_id']}").json()
    assert [each["outcome"] for each in log["retry_log"]] == ["refused"]
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    "said",
    [
        "Something went wrong",
        "Invalid schema for response_format 'output': 'temperature' must be required",
        "Invalid schema for response_format 'output': 'api_key' must be required",
    ],
)
def test_an_unrelated_400_leaves_the_temperature_alone(call, provider, said):
    provider.reply(*[Reply(status=400, error=said)] * 2)
    statuses = [call(options={"temperature": 0.3})["status"] for _ in range(2)]
    assert statuses == ["FAILED", "SUCCESS"]
    assert [each.body.get("temperature") for each in provider.requests] == [0.3] * 3


@pytest.mark.parametrize(
    ("name", "model"), [("anthropic", "any"), ("openai", "gpt-5.6-sol"), ("openai", "gpt-6-luna")]
)
def test_only_the_system_prompt_and_the_examples_are_marked_for_the_cache(
    api, provider, name, model
):
    api.create_schema(system_prompt="Extract.", examples=EXAMPLES)
    provider.reply("no", JOAO)
    api.execute("Changing", provider=name, model=model)
    for request in provider.requests:
        system, *_, last = request.cache_marks
        assert system == "Extract."
        if name == "openai":
            # It takes no mark on an assistant's message.
            assert last == EXAMPLES[-1]["input"]
        else:
            assert json.loads(last) == EXAMPLES[-1]["output"]
        mode = request.body.get("prompt_cache_options")
        assert mode == ({"mode": "explicit"} if name == "openai" else None)
    assert len(provider.requests) == 2


@pytest.mark.parametrize(
    ("name", "model"),
    [
        *[("openai", model) for model in ("gpt-5.5", "gpt-35-turbo", "o3", "my-deployment")],
        *[(name, "gpt-6-luna") for name in ("gemini", "groq", "mistral", "local")],
    ],
)
def test_no_cache_mark_goes_where_it_would_be_refused(api, provider, name, model):
    api.create_schema(examples=EXAMPLES)
    provider.reply(JOAO)
    api.execute(provider=name, model=model)
    body = provider.requests[0].body
    assert "cache" not in json.dumps(body)
    assert all(isinstance(message["content"], str) for message in body["messages"])


def test_a_gateway_that_refuses_cache_marks_is_sent_them_once(call, provider):
    provider.reply(Reply(status=400, error="Unknown parameter: 'prompt_cache_options'."))
    assert [call(model="gpt-6-behind-a-gateway")["status"] for _ in range(2)] == ["SUCCESS"] * 2
    assert [bool(each.cache_marks) for each in provider.requests] == [True, False, False]
    assert all(each.native_schema for each in provider.requests)


@pytest.mark.parametrize(
    ("model", "marked"),
    [("anthropic", ["q2", "q3", "q4"]), ("openai:gpt-6-sol", ["q0", "q1", "q2", "q3", "q4"])],
)
def test_a_mark_stays_where_it_was_put_and_anthropic_gets_at_most_four(provider, model, marked):
    messages = []
    for number in range(5):
        question = {"role": "user", "content": f"q{number}", "cache": number > 0}
        messages += [question, {"role": "assistant", "content": "a"}]
    messages[-1] = {"role": "user", "content": "memory"}
    provider.reply("ok")
    ask(model, messages=messages)
    assert provider.requests[0].cache_marks == ["Be brief.", *marked]
    assert provider.requests[0].prompt == "q4\n\nmemory"
