"""Pictures on the chat page, in Chromium."""

import base64
import json

import pytest
from PIL import Image, ImageDraw, ImageFont
from playwright.sync_api import expect

from support.image_files import photo, saved
from support.page import assistant, delta, ending, event, user

FILES = {
    "a.png": saved(photo(150, 70), "PNG"),
    "b.jpeg": saved(photo(61, 133), "JPEG"),
    "c.webp": saved(photo(90, 64), "WEBP"),
}
TRANSFER = """([name, bytes]) => {
  const transfer = new DataTransfer();
  transfer.items.add(new File([new Uint8Array(bytes)], name));
  return transfer;
}"""
COPY = """(bytes) => navigator.clipboard.write([
  new ClipboardItem({ "image/png": new Blob([new Uint8Array(bytes)], { type: "image/png" }) }),
])"""
FILL_STORAGE = """() => {
  for (let size = 1 << 23; size >= 1; size >>= 1) {
    try { localStorage.setItem(size, "x".repeat(size)); } catch {}
  }
}"""
STORE_AS_BEFORE = """([conversation, id, url]) => new Promise((resolve) => {
  localStorage.setItem("lockstep.conversation", conversation);
  const request = indexedDB.open("lockstep", 1);
  request.onupgradeneeded = () => request.result.createObjectStore("pictures").put(url, id);
  request.onsuccess = () => resolve(request.result.close());
})"""


def part(name):
    url = f"data:image/{name.split('.')[1]};base64,{base64.b64encode(FILES[name]).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def text(words):
    return {"type": "text", "text": words}


def attach(chat, name, file=None):
    with chat.page.expect_file_chooser() as chooser:
        chat.button("Attach").click()
    buffer = FILES[name] if file is None else file
    chooser.value.set_files({"name": name, "mimeType": "image/png", "buffer": buffer})


def drop(chat, name):
    transfer = chat.page.evaluate_handle(TRANSFER, [name, list(FILES[name])])
    chat.page.dispatch_event("#scroller", "drop", {"dataTransfer": transfer})


def paste(chat, file):
    chat.page.evaluate(COPY, list(file))
    chat.message.press("ControlOrMeta+v")


def previews(chat):
    return chat.page.get_by_role("list", name="Attachments").get_by_role("img")


def shown(chat):
    return chat.page.locator(".question img")


def reload(chat):
    chat.page.reload()
    expect(chat.page.locator("#model")).not_to_be_empty()


@pytest.fixture
def chat(open_chat, viewer):
    chat = open_chat(viewer, "--max-tokens", 2)
    expect(chat.button("Attach")).to_be_visible()
    return chat


def test_pictures_are_attached_dropped_pasted_and_removed(chat):
    attach(chat, "c.webp")
    drop(chat, "b.jpeg")
    paste(chat, FILES["a.png"])
    attach(chat, "a.png")
    expect(previews(chat)).to_have_count(4)
    expect(previews(chat).nth(2)).to_have_js_property("naturalWidth", 150)
    chat.button("Remove image.png").click()
    expect(chat.message).to_be_focused()
    chat.exchange("What?")
    expect(chat.last).to_contain_text("to first token")
    expect(previews(chat)).to_have_count(0)
    expect(shown(chat)).to_have_count(3)
    expect(shown(chat).first).to_have_js_property("naturalWidth", 90)
    pictures = [part("c.webp"), part("b.jpeg"), part("a.png")]
    assert chat.bodies[0]["messages"] == [user([*pictures, text("What?")])]

    chat.button("Edit").click()
    chat.field("Edited message").fill("")
    chat.script(delta(content="Three") + ending())
    chat.button("Resend").click()
    expect(chat.answers).to_have_text(["Three"])
    assert chat.bodies[1]["messages"] == [user(pictures)]
    chat.page.set_viewport_size({"width": 320, "height": 568})
    for _ in range(6):
        drop(chat, "a.png")
    expect(previews(chat)).to_have_count(6)
    assert chat.page.locator("html").evaluate("(node) => node.scrollWidth") <= 320
    expect(chat.button("Send")).to_be_in_viewport(ratio=1)


def test_progress_shows_until_the_answer_begins(chat):
    attach(chat, "a.png")
    expect(previews(chat)).to_have_count(1)
    chat.send_and_hold("")
    chat.push(event(prompt_progress={"processed": 30, "total": 120}))
    expect(chat.page.get_by_role("progressbar")).to_have_js_property("position", 0.25)
    chat.push(delta(content="A"))
    expect(chat.page.get_by_role("progressbar")).to_have_count(0)
    chat.finish()


def test_a_bad_file_is_named_and_nothing_is_lost(chat):
    attach(chat, "moving.gif", saved(photo(), "GIF"))
    expect(chat.alert).to_have_text("moving.gif is not a JPEG, PNG or WebP picture.")
    chat.page.evaluate("""() => {
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File([new Uint8Array(2 ** 25 + 1)], "vast.png"));
      document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
    }""")
    expect(chat.alert).to_have_text("vast.png is larger than the limit of 32 MiB.")
    attach(chat, "a.png")
    attach(chat, "cut.png", FILES["a.png"][:2000])
    expect(previews(chat)).to_have_count(2)
    chat.expect_status(400)
    chat.send("What?")
    expect(chat.alert).to_contain_text("cut.png: ")
    expect(chat.message).to_have_value("What?")
    chat.button("Remove cut.png").click()
    chat.exchange("What?", "One")
    assert chat.bodies[1]["messages"] == [user([part("a.png"), text("What?")])]


def test_a_model_that_reads_only_text_takes_no_picture(open_chat, talker):
    chat = open_chat(talker)
    expect(chat.page.locator("#model")).not_to_be_empty()
    expect(chat.button("Attach")).to_have_count(0)
    drop(chat, "a.png")
    expect(chat.alert).to_contain_text("reads only text")
    expect(previews(chat)).to_have_count(0)


@pytest.mark.heavy
def test_a_reload_keeps_a_picture_that_is_larger_than_local_storage(chat):
    attach(chat, "large.png", FILES["a.png"].ljust(4 << 20, b"\0"))
    expect(previews(chat)).to_have_count(1)
    chat.exchange("First")
    expect(chat.last).to_contain_text("to first token")
    assert len(chat.stored("pictures")) == 1
    reload(chat)
    expect(shown(chat)).to_have_js_property("naturalWidth", 150)
    chat.exchange("Second", "Two")
    first, second = chat.bodies
    assert second["messages"][0] == first["messages"][0]
    expect(chat.alert).to_have_count(0)
    chat.button("New chat").click()
    expect(chat.questions).to_have_count(0)
    assert len(chat.stored("pictures")) == 1
    chat.act("First", "Delete")
    chat.button("Delete for good").click()
    expect(chat.titles).to_have_count(0)
    assert len(chat.stored("pictures")) == 0


def test_a_conversation_from_before_pictures_opens_whole(chat):
    figures = {"promptTokens": 40, "cachedTokens": 32, "completionTokens": 11}
    figures |= {"promptSeconds": 0.25, "completionSeconds": 0.5}
    turn = {"question": "Q", "answer": "A", "reasoning": "R", "ending": "stop", "seed": "7"}
    stored = json.dumps({"version": 1, "value": [turn | {"figures": figures}]})
    chat.page.evaluate("(text) => localStorage.setItem('lockstep.conversation', text)", stored)
    reload(chat)
    expect(chat.last).to_contain_text("32 of 40 prompt tokens cachedseed 7")
    attach(chat, "a.png")
    expect(previews(chat)).to_have_count(1)
    chat.exchange("", "One")
    history = [user("Q"), assistant("A", reasoning_content="R")]
    assert chat.bodies[0]["messages"] == [*history, user([part("a.png")])]
    assert chat.bodies[0]["return_progress"]


def test_the_single_conversation_of_the_last_version_keeps_its_pictures(chat):
    turn = {"question": "Q", "answer": "A", "reasoning": "", "ending": "stop", "seed": "7"}
    turn |= {"figures": None, "pictures": [{"id": "1-2-3-4", "name": "a.png"}]}
    stored = json.dumps({"version": 1, "value": [turn]})
    chat.page.evaluate(STORE_AS_BEFORE, [stored, "1-2-3-4", part("a.png")["image_url"]["url"]])
    for _ in range(2):
        reload(chat)
        expect(shown(chat)).to_have_js_property("naturalWidth", 150)
        expect(chat.titles).to_have_text(["Q"])
        assert chat.stored("pictures", "lockstep") == []
    chat.exchange("Next", "B")
    assert chat.bodies[0]["messages"][0] == user([part("a.png"), text("Q")])

    with chat.page.expect_download() as download:
        chat.act("Q", "Export as JSON")
    [picture] = json.loads(download.value.path().read_text())["turns"][0]["pictures"]
    assert picture["url"] == part("a.png")["image_url"]["url"]


def test_storage_that_refuses_is_reported_and_keeps_what_it_had(chat):
    attach(chat, "a.png")
    expect(previews(chat)).to_have_count(1)
    chat.exchange("First", "One")
    chat.page.evaluate(FILL_STORAGE)
    chat.refuse_writes("conversations", "pictures")
    chat.exchange("A long question. " * 20, "Two")
    expect(chat.alert).to_contain_text("storage is full")
    reload(chat)
    expect(chat.questions).to_have_text(["First"])
    expect(shown(chat)).to_have_count(1)

    chat.page.evaluate("localStorage.clear()")
    chat.refuse_writes("pictures")
    attach(chat, "b.jpeg")
    expect(previews(chat)).to_have_count(1)
    chat.exchange("Second", "Two")
    expect(chat.alert).to_contain_text("storage is full")
    reload(chat)
    expect(chat.page.locator(".question").last).to_contain_text("b.jpeg is no longer stored")
    chat.exchange("Third", "Three")
    first, _, second, *_ = chat.bodies[-1]["messages"]
    assert first == user([part("a.png"), text("First")])
    assert second == user(
        [text("[An image was left out: it is no longer stored.]"), text("Second")]
    )


@pytest.mark.heavy
def test_smolvlm_reads_the_heading_of_a_pasted_screenshot(open_chat, smolvlm):
    screenshot = Image.new("RGB", (800, 600), "white")
    pen = ImageDraw.Draw(screenshot)
    pen.text((40, 50), "Quarterly Harvest Report", "black", ImageFont.load_default(56))
    pen.text((40, 160), "Apples and pears did well.", "gray", ImageFont.load_default(24))
    flags = ["--image-tokens", 64, "--temperature", 0, "--max-tokens", 16]
    chat = open_chat(smolvlm, *flags)
    expect(chat.button("Attach")).to_be_visible()
    paste(chat, saved(screenshot, "PNG"))
    expect(previews(chat)).to_have_count(1)
    chat.exchange("What is the heading?")
    expect(chat.answers).to_contain_text("Quarterly Harvest Report", ignore_case=True)
