"""The endpoint for speech, through OpenAI's client."""

import numpy as np
import openai
import pytest
import soundfile
from onward import genai

from support import small_safetensors as saved
from support.servers import serve


@pytest.fixture(scope="module")
def setting(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("speech"), np.random.default_rng(0)
    soundfile.write(folder / "a.flac", saved.tones(40), 16_000)
    models = saved.whisper(folder / "ear", rng), saved.llama(folder / "mouth", rng)
    template = "{{ reasoning_effort }}{{ extra }}."
    (models[1] / "chat_template.jinja").write_text(template)
    with serve(*models, "--quantize=int8") as server:
        yield server, genai.load(models[0], quantize="int8"), folder / "a.flac"


def test_each_format_is_what_the_library_gives(setting):
    server, model, path = setting
    create, expected = (
        server.client().audio.transcriptions.create,
        model.transcribe(path, language="de"),
    )
    given = {"model": "ear", "file": path, "language": "de"}
    assert create(**given).text == expected.text != ""
    assert create(**given, response_format="text", temperature=0) == expected.text + "\n"
    for form in ("srt", "vtt"):
        assert create(**given, response_format=form) == expected.format(form)
    verbose = create(**given, response_format="verbose_json", timestamp_granularities=["segment"])
    assert (verbose.language, verbose.duration) == ("de", 40)
    assert [(x.start, x.end, x.text) for x in verbose.segments] == expected.segments


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"file": b"not sound"}, "save it as WAV"),
        ({"language": "xx"}, "knows de, en"),
        ({"model": "mouth"}, "cannot use 'mouth' that way"),
        ({"temperature": 9}, "'temperature' must be"),
        ({"timestamp_granularities": ["word"]}, "timestamp_granularities"),
        ({"extra_body": {"speed": 2}}, "'speed' is not a parameter"),
    ],
)
def test_a_bad_request_is_named(setting, changes, message):
    server, _, path = setting
    with pytest.raises(openai.BadRequestError, match=message):
        server.client().audio.transcriptions.create(**{"model": "ear", "file": path} | changes)


def test_a_request_cannot_name_a_file_or_break_the_form(setting):
    server, _, path = setting
    named = f'--x\r\nContent-Disposition: form-data; name="file"\r\n\r\n{path}\r\n--x--\r\n'
    kind = "multipart/form-data"
    for body, header in (
        (named, kind + "; boundary=x"),
        ("junk", kind + "; boundary=x"),
        (named, kind),
        ("{}", ""),
    ):
        assert (
            server.ask("/v1/audio/transcriptions", body.encode(), {"Content-Type": header})[0]
            == 400
        )
    assert "Traceback" not in server.log()


def test_a_chat_passes_keywords_to_its_template(setting):
    reply = (
        setting[0]
        .client()
        .chat.completions.create(
            model="mouth",
            messages=[{"role": "user", "content": ""}],
            max_tokens=1,
            reasoning_effort="low",
            extra_body={"chat_template_kwargs": {"extra": "12"}},
        )
    )
    assert reply.usage.prompt_tokens == len("low12.")
