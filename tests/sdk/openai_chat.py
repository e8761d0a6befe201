"""Talks to the agent `main` with OpenAI's SDK. Its model echoes each message."""

import sys

import openai

base_url, token = sys.argv[1:]
client = openai.OpenAI(base_url=base_url, api_key=token)
hello = [{"role": "user", "content": "héllo 안녕"}]

assert [model.id for model in client.models.list()] == ["main"]

whole = client.chat.completions.create(model="main", messages=hello, user="sam")
assert whole.choices[0].message.content == "echo: héllo 안녕", whole
assert whole.choices[0].finish_reason == "stop"
assert whole.usage.total_tokens == whole.usage.prompt_tokens + whole.usage.completion_tokens > 0
assert client.chat.completions.retrieve(whole.id).choices == whole.choices

with client.chat.completions.stream(model="main", messages=hello, stream_options={"include_usage": True}) as stream:
    pieces = [event.delta for event in stream if event.type == "content.delta"]
    streamed = stream.get_final_completion()
assert "".join(pieces) == streamed.choices[0].message.content == "echo: héllo 안녕", pieces
assert streamed.usage.completion_tokens > 0

for caller, model, expected in [
    (client, "nobody", openai.NotFoundError),
    (client.with_options(api_key="wrong"), "main", openai.AuthenticationError),
]:
    try:
        caller.chat.completions.create(model=model, messages=hello)
    except expected:
        continue
    raise AssertionError(f"{expected.__name__} was not raised")
print("ok")
