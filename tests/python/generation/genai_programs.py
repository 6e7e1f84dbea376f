"""What programs for onnxruntime-genai do: stream, batch, rewind and chat. Takes a folder."""

import json
import sys

import onnxruntime_genai as og

config = og.Config(sys.argv[1])
config.clear_providers()
model = og.Model(config)
tokenizer = og.Tokenizer(model)
print(model.type, model.device_type, tokenizer.eos_token_ids, tokenizer.pad_token_id)


def generator_with(**options):
    params = og.GeneratorParams(model)
    params.set_search_options(**options)
    return og.Generator(model, params)


def stream(generator, most):
    pieces, text = tokenizer.create_stream(), ""
    for _ in range(most):
        if generator.is_done():
            break
        generator.generate_next_token()
        text += pieces.decode(generator.get_next_tokens()[0])
    print(ascii(text), generator.token_count(), generator.get_sequence(0).tolist())


generator = generator_with(max_length=200)
prompt = tokenizer.encode("The three largest cities in Europe are")
generator.append_tokens(prompt)
stream(generator, 24)

generator.rewind_to(len(prompt) - 1)
stream(generator, 6)
generator.rewind_to(4)
generator.append_tokens(tokenizer.encode(" of the world"))
print(generator.get_logits().shape, generator.get_output("logits").shape)
stream(generator, 8)
generator.rewind_to(0)
generator.append_tokens(tokenizer.encode("Once"))
stream(generator, 8)

batch = tokenizer.encode_batch(["The capital of France is", "Hi", "One, two, three"])
generator = generator_with(max_length=batch.shape()[1] + 12, batch_size=3)
generator.append_tokens(batch)
while not generator.is_done():
    generator.generate_next_token()
for i in range(3):
    print(generator.get_sequence(i).tolist(), ascii(tokenizer.decode(generator.get_sequence(i))))

generator = generator_with(max_length=300, repetition_penalty=1.1)
for question in ("Say hello.", "What is 2 + 2?"):
    messages = json.dumps([{"role": "user", "content": question}])
    text = tokenizer.apply_chat_template(messages, add_generation_prompt=True)
    print(ascii(text))
    generator.append_tokens(tokenizer.encode(text))
    stream(generator, 20)
    if not generator.is_done():
        generator.get_logits()  # Without this, onnxruntime-genai 0.18 misreads the next turn.

params = og.GeneratorParams(model)
params.set_guidance("regex", "[a-g]{5}")
generator = og.Generator(model, params)
generator.append_tokens(prompt)
stream(generator, 9)

engine = og.Engine(model)
events = engine.create_event_buffer(4)
request = engine.create_request()


def drain():
    while engine.has_pending_requests():
        for event in engine.run(events):
            usage = event.usage.prompt_tokens, event.usage.generated_tokens
            print(event.request is request, event.turn_id, int(event.flags), event.token, usage)
            print(event.finish_reason.name, event.error_code.name)


turn = og.TurnOptions(request)
turn.set_max_generated_tokens(12)
for text in ("The capital of France is", " And of Spain"):
    print(request.begin_turn(tokenizer.encode(text), turn))
    drain()
request.rewind_to_start_of_turn(2)
turn_id = request.begin_turn(tokenizer.encode(" And of Italy"), turn)
print(request.cancel_turn(turn_id + 1), request.cancel_turn(turn_id))
drain()
turn.set_guidance("regex", "a|b")
request.begin_turn(tokenizer.encode(":"), turn)
drain()
request.close()

limit = og.RequestOptions()
limit.set_max_session_tokens(len(prompt) + 3)
request = engine.create_request(options=limit)
request.begin_turn(prompt)
drain()
request.close()
