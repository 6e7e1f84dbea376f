"""The page at /, in Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from served_models import scripted

from support.servers import serve

HOSTILE = '<img src=x onerror="document.title=1"><script>document.title=2</script> &amp;'


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_chatting_in_a_browser(tmp_path):
    folder = scripted(tmp_path / "<b>model", {"Hello, ": False, HOSTILE: False})
    with serve(folder, "--api-key=sesame") as server, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, sent, faults = browser.new_page(), [], []
        page.on("request", lambda request: sent.append(request))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Security" in line.text and faults.append(line.text))
        page.goto(server.url)
        expect.set_options(timeout=60_000)
        expect(page.get_by_role("status")).to_contain_text("API key")
        page.get_by_label("API key").fill("sesame")
        page.get_by_label("Message").click()
        expect(page.get_by_label("Model")).to_have_value("<b>model")

        def say(text):
            page.get_by_label("Message").fill(text)
            page.keyboard.press("Enter")

        turns = page.get_by_role("log").locator("p")
        for count in (1, 2):
            say("<i>Hi</i>")
            expect(turns).to_have_text(["<i>Hi</i>", "Hello, " + HOSTILE] * count)
            expect(page.get_by_role("button", name="Send")).to_be_visible()
        assert [x["role"] for x in sent[-1].post_data_json["messages"]] == [
            "user",
            "assistant",
            "user",
        ]
        assert (page.title(), turns.locator("*").count()) == ("Onward", 0)

        say("a" * 5000)
        expect(page.get_by_role("status")).to_contain_text("shorten it")
        expect(page.get_by_label("Message")).to_have_value("a" * 5000)
        page.get_by_role("button", name="New chat").click()
        expect(turns).to_have_count(0)
        assert all(request.url.startswith(server.url) for request in sent)
        assert faults == []
