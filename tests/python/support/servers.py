"""Starting `onward serve`, and talking to it."""

import contextlib
import http.client
import json
import os
import subprocess
import sys
import tempfile
import time
from urllib.parse import urlsplit

import openai
from prometheus_client.parser import text_string_to_metric_families


class Server:
    def __init__(self, process, log):
        self.process, self._log = process, log
        line = process.stdout.readline()
        assert "url" in json.loads(line or "{}"), line + self.log()
        self.about = json.loads(line)
        self.port = urlsplit(self.about["url"]).port
        self.url = f"http://127.0.0.1:{self.port}"

    def log(self):
        self._log.seek(0)
        return self._log.read()

    def client(self, key="unused"):
        return openai.OpenAI(base_url=self.url + "/v1", api_key=key, max_retries=0, timeout=120)

    def send(self, path, body=None, headers=None):
        """Send a request, and return its connection."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        raw = body if isinstance(body, bytes | None) else json.dumps(body)
        connection.request("GET" if body is None else "POST", path, raw, headers or {})
        return connection

    def ask(self, path, body=None, headers=None):
        """Return the status, and the reply as JSON if it is that."""
        with contextlib.closing(self.send(path, body, headers)) as connection:
            response = connection.getresponse()
            text = response.read().decode()
        is_json = response.getheader("Content-Type") == "application/json"
        return response.status, json.loads(text) if is_json else text

    def metric(self, name):
        families = text_string_to_metric_families(self.ask("/metrics")[1])
        return sum(x.value for family in families for x in family.samples if x.name == name)

    def wait_for(self, name, value):
        for _ in range(3000):
            if self.metric(name) == value:
                return
            time.sleep(0.01)
        raise AssertionError(f"{name} is {self.metric(name)}, and not {value}")


@contextlib.contextmanager
def serve(*arguments, **environment):
    command = [sys.executable, "-m", "onward", "serve", *map(str, arguments), "--port=0", "--json"]
    with (
        tempfile.TemporaryFile("a+") as log,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log, text=True, env=os.environ | environment
        ) as process,
    ):
        try:
            yield Server(process, log)
        finally:
            process.kill()
