"""OpenAI's endpoint for transcribing speech."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from python_multipart.exceptions import FormParserError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from onward import genai
from onward._serving.fields import Fields
from onward._serving.replies import Refusal, json_response

_TEXT_TYPES = {"text": "text/plain", "srt": "text/plain", "vtt": "text/vtt"}


async def read_form(request: Request) -> Fields:
    """Return the fields of a form. Its file is bytes, and all else is text."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise Refusal(400, "expected a form in multipart/form-data, with a 'file'")
    given: dict[str, Any] = {}
    try:
        async with request.form(max_files=1, max_fields=32) as form:
            for name, value in form.multi_items():
                if name in given:
                    raise Refusal(
                        400, f"'{name:.80}' may have only one value here", param=name[:80]
                    )
                given[name] = value if isinstance(value, str) else await value.read()
    except (HTTPException, FormParserError) as error:
        raise Refusal(400, f"cannot read the form: {getattr(error, 'detail', error)}") from None
    return Fields(given)


def _sampling(fields: Fields) -> dict[str, Any]:
    try:
        temperature = float(fields.get("temperature", str, default="0"))
    except ValueError:
        temperature = -1
    if not 0 <= temperature <= 2:
        fields.refuse("temperature", "must be from 0 to 2")
    return {"temperature": temperature} if temperature else {}


class SpeechService:
    """Recordings take turns on one thread, a window at a time, so short ones end soon."""

    def __init__(self, model: genai.TextModel) -> None:
        self._model = model
        self._worker = ThreadPoolExecutor(1)

    async def transcribe(self, fields: Fields) -> Response:
        form = fields.choice("response_format", "json", "verbose_json", *_TEXT_TYPES)
        fields.choice("timestamp_granularities[]", "segment")
        fields.choice("stream", "false")
        start = partial(
            self._model.transcribe,
            fields.require("file", bytes),
            language=fields.get("language", str) or None,
            prompt=fields.get("prompt", str, default=""),
            timestamps=form not in ("json", "text"),
            stream=True,
            **_sampling(fields),
        )
        fields.finish()
        run = partial(asyncio.get_running_loop().run_in_executor, self._worker)
        transcript: Any = await run(start)
        while await run(transcript._hear_more):
            pass
        if form == "json":
            return json_response({"text": transcript.text})
        if form == "verbose_json":
            return json_response({"task": "transcribe"} | transcript._to_dict())
        body = transcript.text + "\n" if form == "text" else transcript.format(form)
        return Response(body, 200, {"X-Content-Type-Options": "nosniff"}, _TEXT_TYPES[form])
