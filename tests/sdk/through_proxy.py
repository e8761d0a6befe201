"""Calls the model proxy with a vendor's own SDK, which checks each reply against its types.

Whole and then streamed, it shows the model an image, gets a tool call, and sends the result back
together with all that the model had said. Last, it asks for an option that has no price.
"""

import base64
import json
import sys

api, base_url, token = sys.argv[1:]
PNG = "iVBORw0KGgo="
URL = f"data:image/png;base64,{PNG}"
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}


def anthropic_messages():
    import anthropic

    client = anthropic.Anthropic(base_url=base_url, api_key=token, _strict_response_validation=True)

    def ask(streamed, messages, **options):
        options |= {"model": "any", "max_tokens": 500, "tools": [{"name": "weather", "input_schema": SCHEMA}]}
        if not streamed:
            return client.messages.create(messages=messages, **options)
        with client.messages.stream(messages=messages, **options) as stream:
            return stream.get_final_message()

    def converse(streamed):
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
        messages = [{"role": "user", "content": [image]}]
        said = ask(streamed, messages).content
        result = {"type": "tool_result", "tool_use_id": said[-1].id, "content": said[-1].input["city"]}
        reply = ask(streamed, [*messages, {"role": "assistant", "content": said}, {"role": "user", "content": [result]}])
        return reply.content[-1].text, reply.usage.cache_read_input_tokens

    return converse, lambda: ask(False, [], extra_body={"speed": "fast"}), anthropic.BadRequestError


def openai_client():
    import openai

    return openai, openai.OpenAI(base_url=f"{base_url}/v1", api_key=token, _strict_response_validation=True)


def openai_completions():
    openai, client = openai_client()

    def ask(streamed, messages, **options):
        function = {"name": "weather", "parameters": SCHEMA, "strict": True}
        options |= {"model": "any", "tools": [{"type": "function", "function": function}]}
        if not streamed:
            return client.chat.completions.create(messages=messages, **options)
        with client.chat.completions.stream(messages=messages, **options) as stream:
            return stream.get_final_completion()

    def converse(streamed):
        messages = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": URL}}]}]
        said = ask(streamed, messages).choices[0].message
        call = said.tool_calls[0]
        result = {"role": "tool", "tool_call_id": call.id, "content": json.loads(call.function.arguments)["city"]}
        reply = ask(streamed, [*messages, said, result])
        return reply.choices[0].message.content, reply.usage.prompt_tokens_details.cached_tokens

    return converse, lambda: ask(False, [], n=8), openai.BadRequestError


def openai_responses():
    openai, client = openai_client()

    def ask(streamed, items, **options):
        tool = {"type": "function", "name": "weather", "parameters": SCHEMA, "strict": False}
        options |= {"model": "any", "tools": [tool], "include": ["reasoning.encrypted_content"]}
        if not streamed:
            return client.responses.create(input=items, **options)
        with client.responses.stream(input=items, **options) as stream:
            return stream.get_final_response()

    def converse(streamed):
        items = [{"role": "user", "content": [{"type": "input_image", "image_url": URL, "detail": "auto"}]}]
        said = ask(streamed, items).output
        city = json.loads(said[-1].arguments)["city"]
        reply = ask(streamed, [*items, *said, {"type": "function_call_output", "call_id": said[-1].call_id, "output": city}])
        return reply.output_text, reply.usage.input_tokens_details.cached_tokens

    return converse, lambda: ask(False, [], service_tier="priority"), openai.BadRequestError


def google_generative_ai():
    from google import genai
    from google.genai import errors, types

    client = genai.Client(api_key=token, http_options={"base_url": base_url})

    def ask(streamed, contents, **options):
        config = {"tools": [{"function_declarations": [{"name": "weather", "parameters": SCHEMA}]}], **options}
        if streamed:
            chunks = list(client.models.generate_content_stream(model="any", contents=contents, config=config))
        else:
            chunks = [client.models.generate_content(model="any", contents=contents, config=config)]
        return [part for chunk in chunks for part in chunk.parts if not part.thought], chunks[-1].usage_metadata

    def converse(streamed):
        contents = [types.UserContent(types.Part.from_bytes(data=base64.b64decode(PNG), mime_type="image/png"))]
        said, _ = ask(streamed, contents)
        result = types.Part.from_function_response(name="weather", response={"output": said[-1].function_call.args["city"]})
        parts, usage = ask(streamed, [*contents, types.ModelContent(said), types.UserContent(result)])
        return "".join(part.text for part in parts), usage.cached_content_token_count

    return converse, lambda: ask(False, "hi", candidate_count=8), errors.ClientError


converse, ask_for_too_much, refusal = globals()[api.replace("-", "_")]()
for streamed in [False, True]:
    outcome = converse(streamed)
    assert outcome == ("echo: 서울", 30), outcome
try:
    ask_for_too_much()
except refusal as error:
    assert "bound the cost" in str(error), error
    print("ok")
