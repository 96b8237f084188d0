"""The chat page's model picker, in Chromium, against a scripted list of models."""

import json
from urllib.parse import unquote

import pytest
from playwright.sync_api import expect

from support.image_files import photo, saved
from support.page import error

DEFAULTS = {"temperature": 0.699999988, "top_p": 0.95, "top_k": 20, "min_p": 0, "max_tokens": None}
DEFAULTS |= {"repetition_penalty": 1.1, "presence_penalty": 0, "frequency_penalty": 0}


@pytest.fixture
def offered():
    return [
        {"id": "embedder", "loaded": True, "capabilities": ["embedding"]},
        {"id": "lab/viewer", "loaded": False, "capabilities": ["completion", "vision"]},
        {"id": "lab/talker", "loaded": True, "capabilities": ["completion"]},
        {"id": "other/talker"},
    ]


@pytest.fixture
def chat(open_chat, talker, offered):
    def describe(route):
        name = unquote(route.request.url.rsplit("/", 1)[1])
        more = {"defaults": DEFAULTS | {"system": "You are terse."}} if name == "lab/viewer" else {}
        route.fulfill(json={"id": name, "max_model_len": 99, "system_fingerprint": "f", **more})

    chat = open_chat(talker)
    chat.page.route("**/v1/models", lambda route: route.fulfill(json={"data": offered}))
    chat.page.route("**/v1/models/*", describe)
    chat.reload()
    return chat


def test_each_conversation_keeps_its_model_while_that_is_offered(chat, offered):
    picker = chat.field("Chat model")
    expect(picker.locator("option")).to_have_text(["viewer", "lab/talker", "other/talker"])
    chat.exchange("Talk", "A")
    chat.button("New chat").click()
    expect(chat.questions).to_have_count(0)
    picker.select_option("lab/viewer")
    expect(chat.button("Attach")).to_be_visible()
    chat.attach("a.png", saved(photo(8, 8), "PNG"), "image/png")
    chat.exchange("Look", "B")
    expect(chat.answers).to_have_text(["B"])
    assert [body["model"] for body in chat.bodies] == ["lab/talker", "lab/viewer"]

    chat.requests.clear()
    chat.reload()
    for title, model in [("Talk", "lab/talker"), ("Look", "lab/viewer")]:
        chat.button(title).click()
        expect(picker).to_have_value(model)
    assert [each.url for each in chat.requests if "/v1/models/" in each.url] == []

    del offered[1]
    chat.script(json.dumps(error("No such model")), 404)
    chat.send("Again")
    expect(chat.notice).to_contain_text("lab/viewer is no longer offered, so lab/talker will")
    expect(chat.notice).to_contain_text("will not see the pictures")
    chat.exchange("Again", "C")
    assert chat.bodies[-1]["model"] == "lab/talker"
    assert "image_url" not in json.dumps(chat.bodies[-1])
    expect(chat.page.locator(".answer .model")).to_have_text(["viewer", "talker"])
    expect(chat.notice).not_to_contain_text("no longer offered")


def test_a_blank_setting_shows_the_value_in_force(chat):
    values = {"Temperature": "0.7", "Top-p": "0.95", "Top-k": "20", "Min-p": "0"}
    values["System prompt"] = "You are terse."
    values |= {"Repetition penalty": "1.1", "Presence penalty": "0", "Max tokens": "No limit"}
    chat.configure({"Frequency penalty": "-0,5"})
    chat.field("Chat model").select_option("lab/viewer")
    for label, value in values.items():
        expect(chat.field(label)).to_have_attribute("placeholder", value)
    chat.field("Chat model").select_option("other/talker")
    expect(chat.page.locator("#model-details")).to_contain_text("other/talker\nContext: 99")
    for label in values:
        expect(chat.field(label)).to_have_attribute("placeholder", "Default")
    chat.exchange("Hi", "Hello")
    assert chat.bodies[0]["frequency_penalty"] == -0.5 and "temperature" not in chat.bodies[0]
