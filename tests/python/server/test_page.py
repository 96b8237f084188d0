"""The chat page of `lockstep serve`, in Chromium. Replies are scripted where their text matters."""

import json
import re
from unittest.mock import ANY

from playwright.sync_api import expect

from support.page import (
    BIG_SEED,
    COMPLETIONS,
    DESKTOP,
    assistant,
    delta,
    ending,
    error,
    event,
    user,
)

STREAMING = {"model": ANY, "stream": True, "stream_options": {"include_usage": True}}
LINES = "".join(f"line {number}\n\n" for number in range(60))

GAP_BELOW = "(area) => area.scrollHeight - area.scrollTop - area.clientHeight"


def test_the_seed_under_an_answer_gives_it_again(chat):
    chat.configure({"Temperature": 1, "Max tokens": 24})
    chat.exchange("Hello. " * 20)
    first = chat.answers.inner_html()
    seed = re.search(r"seed (\d+)", chat.last.locator(".figures").inner_text())[1]
    chat.button("Regenerate").click()
    chat.wait()
    expect(chat.last).not_to_contain_text(f"seed {seed}")
    chat.configure({"Seed": seed})
    chat.button("Regenerate").click()
    expect(chat.last).to_contain_text(f"seed {seed}")
    assert chat.answers.inner_html() == first

    chat.configure({"Seed": BIG_SEED, "Top-k": 5, "Top-p": 0.9, "Min-p": 0.1, "Max tokens": 2})
    chat.field("Reasoning").select_option("Off")
    chat.exchange("Go on")
    expect(chat.last).to_contain_text(f"seed {BIG_SEED}")
    expect(chat.last).to_contain_text(
        re.compile(r"first token[1-9]\d* of \d+ prompt tokens cached")
    )


def test_stop_cancels_a_real_answer_and_the_chat_goes_on(open_chat, smollm2):
    chat = open_chat(smollm2)
    chat.send("Write a very long story about a lighthouse keeper.")
    expect(chat.answers).not_to_be_empty(timeout=60_000)
    with chat.page.expect_event("requestfailed") as cancelled:
        chat.button("Stop").click()
    assert cancelled.value.failure == "net::ERR_ABORTED"
    expect(chat.last).to_contain_text("Stopped.")
    expect(chat.answers).not_to_be_empty()
    chat.configure({"Max tokens": 3})
    chat.exchange("Now explain how a lighthouse works.")
    assert chat.bodies[1]["messages"][1]["content"] != ""
    expect(chat.last).to_contain_text(re.compile(r"\d\.\d tokens/s"))
    expect(chat.last).to_contain_text("Cut short")


def test_a_reply_streams_with_its_reasoning_and_figures(chat):
    chat.send_and_hold("Why?")
    expect(chat.last).to_have_attribute("aria-busy", "true")
    chat.push(": keep-alive\n\n" + delta(role="assistant", content=""))
    expect(chat.page.get_by_text("Reading the prompt")).to_be_visible()
    chat.push(delta(reasoning_content="Let me *think*"))
    expect(chat.last.locator("details em")).to_be_visible()
    expect(chat.page.get_by_text("Reading the prompt")).to_have_count(0)

    chat.push(delta(content='Größe 🙂 "seed": 1 **bo').replace("\n", "\r\n"), size=1)
    expect(chat.answers).to_have_text('Größe 🙂 "seed": 1 **bo')
    expect(chat.last.locator("details em")).to_be_hidden()
    chat.last.locator("summary").click()
    chat.send("Not yet")
    chat.push(delta(content="ld**\n\nNext"))
    expect(chat.answers.locator("strong")).to_have_text("bold")
    chat.answers.locator("strong").select_text()
    chat.push(delta(content=" paragraph"))
    chat.finish()
    assert chat.page.evaluate("getSelection().toString()") == "bold"
    expect(chat.last.locator("details em")).to_be_visible()
    expect(chat.questions).to_have_text(["Why?"])
    expect(chat.message).to_have_value("Not yet")
    figures = ["20.0 tokens/s", "250 ms to first token", "32 of 40 prompt tokens cached"]
    expect(chat.last.locator(".figures li")).to_have_text([*figures, f"seed {BIG_SEED}"])
    expect(chat.last.locator(".note")).to_have_count(0)
    expect(chat.page.get_by_role("status")).to_contain_text("Next paragraph")


def test_the_view_follows_the_stream_only_from_the_bottom(chat):
    area = chat.page.get_by_role("region", name="Conversation")

    def gap_after(marker):
        chat.push(delta(content=LINES + marker + "\n\n"))
        expect(chat.answers).to_contain_text(marker)
        return area.evaluate(GAP_BELOW)

    chat.send_and_hold("Count")
    assert gap_after("first") <= 1
    area.evaluate("(area) => { area.scrollTop = 100; }")
    assert gap_after("second") > 1000
    assert area.evaluate("(area) => area.scrollTop") == 100
    chat.button("Jump to latest").click()
    assert gap_after("third") <= 1
    expect(chat.button("Jump to latest")).to_be_hidden()
    chat.finish()
    assert area.evaluate(GAP_BELOW) <= 1


def test_regenerate_edit_and_new_chat(chat):
    chat.script(delta(reasoning_content="Hm") + delta(content="One") + ending())
    chat.exchange("First")
    chat.exchange("Second", "Two")
    history = [user("First"), assistant("One", reasoning_content="Hm"), user("Second")]
    chat.script(delta(content="Deux") + ending())
    chat.button("Regenerate").click()
    expect(chat.answers).to_have_text(["One", "Deux"])
    assert chat.bodies[1:] == [{"messages": history, **STREAMING}] * 2

    editor = chat.field("Edited message")
    chat.button("Edit").first.click()
    expect(editor).to_have_value("First")
    editor.press("Escape")
    expect(chat.button("Edit").first).to_be_focused()
    chat.button("Edit").last.click()
    editor.fill("Third")
    chat.script(delta(content="Three") + ending())
    chat.button("Resend").click()
    expect(chat.answers).to_have_text(["One", "Three"])
    assert chat.bodies[-1]["messages"] == [*history[:2], user("Third")]
    chat.button("Edit").first.click()
    editor.fill("Zeroth")
    chat.script(delta(content="Zero") + ending())
    editor.press("Enter")
    expect(chat.answers).to_have_text(["Zero"])
    assert chat.bodies[-1]["messages"] == [user("Zeroth")]
    chat.wait()

    chat.send_and_hold("More")
    chat.button("New chat").click()
    assert chat.page.evaluate("window.reply.signal.aborted")
    expect(chat.message).to_be_focused()
    expect(chat.questions).to_have_count(0)
    chat.page.reload()
    expect(chat.page.get_by_text("Start a conversation")).to_be_visible()


def test_enter_sends_except_with_shift_or_in_a_composition(chat):
    expect(chat.message).to_be_focused()
    chat.send("  ")
    chat.message.fill("a")
    height = chat.message.bounding_box()["height"]
    chat.message.press("Shift+Enter")
    chat.message.press("b")
    assert chat.message.bounding_box()["height"] > height
    chat.message.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    chat.message.dispatch_event("keydown", {"key": "Enter", "keyCode": 229})
    expect(chat.message).to_have_value("a\nb")
    expect(chat.questions).to_have_count(0)
    chat.script(ending())
    chat.button("Send").click()
    expect(chat.last).to_contain_text("empty answer")
    expect(chat.message).to_be_focused()
    expect(chat.message).to_have_value("")
    assert chat.bodies == [{"messages": [user("a\nb")], **STREAMING}]


def test_copy(chat):
    answer = "Run:\n```sh\nif a; then\n\tb <c\nfi\n```"
    chat.exchange("How?", answer)
    for name, text in {"code": "if a; then\n\tb <c\nfi", "answer": answer}.items():
        chat.button(f"Copy {name}").click()
        expect(chat.button(f"Copy {name}")).to_have_count(0)
        assert chat.clipboard() == text
    chat.page.evaluate("navigator.clipboard.writeText = undefined")
    chat.button("Copy message").click()
    expect(chat.page.locator(".question")).to_contain_text("Copied")
    assert chat.clipboard() == "How?"


def test_settings_are_checked_sent_and_kept(chat):
    invalid = {
        "Temperature": ["warm", "-1", "101", "1.2.3"],
        "Top-p": ["1.5"],
        "Top-k": ["2.5"],
        "Min-p": ["."],
        "Max tokens": ["0"],
        "Seed": ["0x10", BIG_SEED + 1],
    }
    for label, values in invalid.items():
        for value in values:
            chat.configure({label: value})
            expect(chat.field(label)).to_have_accessible_description(re.compile(f"{label} must be"))
    chat.field("Seed").press("Escape")
    expect(chat.field("Seed")).to_be_hidden()
    chat.send("Hi")
    expect(chat.field("Temperature")).to_be_focused()
    expect(chat.message).to_have_value("Hi")
    assert chat.bodies == []

    valid = {"Temperature": "0", "Top-p": "0,5", "Top-k": " 7 ", "Min-p": ".25", "Max tokens": "9"}
    chat.configure({"System prompt": "Be brief.", "Seed": f"0{BIG_SEED}", **valid})
    chat.field("Reasoning").select_option("Off")
    expect(chat.page.get_by_text("must be")).to_have_count(0)
    chat.page.reload()
    chat.exchange("Hi", "Hello")
    assert chat.bodies[0] == STREAMING | {
        "messages": [{"role": "system", "content": "Be brief."}, user("Hi")],
        "temperature": 0,
        "top_p": 0.5,
        "top_k": 7,
        "min_p": 0.25,
        "max_completion_tokens": 9,
        "seed": BIG_SEED,
        "chat_template_kwargs": {"enable_thinking": False},
    }
    chat.configure(dict.fromkeys(["System prompt", "Seed", *valid], ""))
    chat.field("Reasoning").select_option("On")
    chat.exchange("Again", "Hello")
    assert chat.bodies[1] == STREAMING | {
        "messages": [user("Hi"), assistant("Hello"), user("Again")],
        "chat_template_kwargs": {"enable_thinking": True},
    }


def test_an_error_loses_nothing(chat):
    chat.exchange("First", "One")
    too_long = "long " * 1000
    chat.expect_status(400)
    chat.send(too_long)
    expect(chat.alert).to_contain_text("2048")
    expect(chat.message).to_have_value(too_long)

    failures = [
        (json.dumps(error("<b>Busy</b>")), 503, "<b>Busy</b>"),
        ("<html>Bad gateway</html>", 502, "status 502"),
        (event(**error("Out of memory")), 200, "Out of memory"),
        ("data: {oops\n\n", 200, "not JSON"),
    ]
    for body, status, text in failures:
        chat.script(body, status)
        chat.send(text)
        expect(chat.alert).to_contain_text(text)
        expect(chat.message).to_have_value(text)

    chat.expected_failures.append("net::ERR_FAILED")
    chat.page.route(COMPLETIONS, lambda route: route.abort(), times=2)
    chat.button("Regenerate").click()
    expect(chat.alert).to_contain_text("could not be reached")
    expect(chat.answers).to_have_text(["One"])
    chat.button("Edit").click()
    chat.field("Edited message").fill("Changed")
    with chat.page.expect_event("requestfailed"):
        chat.button("Resend").click()
    expect(chat.answers).to_have_text(["One"])
    expect(chat.field("Edited message")).to_have_value("Changed")

    for tail, text in [(event(**error("It broke")), "It broke"), ("", "connection closed")]:
        chat.script(delta(content="Half") + tail)
        chat.send("Second")
        expect(chat.alert).to_contain_text(text)
        expect(chat.last).to_contain_text("HalfInterrupted by an error.")
    chat.exchange("Third", "Three")
    expect(chat.alert).to_have_count(0)


def test_an_api_key_is_asked_for_and_kept_for_the_tab(open_chat, talker):
    chat = open_chat(talker, "--api-key", "sesame")
    chat.expect_status(401)
    key = chat.field("API key")
    expect(key).to_be_focused()
    key.fill("wrong")
    key.press("Enter")
    expect(chat.alert).to_contain_text("refused")
    chat.exchange("Hello")
    expect(chat.message).to_have_value("Hello")
    key.fill("sesame")
    key.press("Enter")
    expect(chat.page.locator("#model")).not_to_be_empty()
    chat.page.reload()
    chat.configure({"Max tokens": 2})
    chat.exchange("Hello")
    expect(chat.last).to_contain_text("to first token")
    expect(key).to_be_hidden()
    asked = [each for each in chat.requests if each.method == "POST"]
    assert asked[-1].headers["authorization"] == "Bearer sesame"
    assert "sesame" in chat.page.evaluate("JSON.stringify(sessionStorage)")
    assert "sesame" not in chat.page.evaluate("JSON.stringify(localStorage)")


def test_a_reload_keeps_the_conversation_and_a_partial_answer(chat):
    chat.script(delta(reasoning_content="Hm") + delta(content="**One**") + ending("length"))
    chat.exchange("First")
    shown = chat.last.text_content()
    chat.send_and_hold("Second")
    chat.push(delta(content="Tw"))
    expect(chat.answers.last).to_have_text("Tw")
    chat.page.reload()
    expect(chat.questions).to_have_text(["First", "Second"])
    expect(chat.page.locator(".answer").first).to_have_text(shown)
    expect(chat.last).to_contain_text("TwStopped.")


def test_damaged_or_full_storage_leaves_the_page_working(chat):
    turn = dict.fromkeys(["question", "answer", "reasoning", "ending", "seed"], "kept")
    turns = [None, {"question": 1}, turn | {"figures": {"promptSeconds": "x"}}]
    settings = {"seed": [], "reasoning": "maybe", "system": None}
    cases = [
        ("{", "null", []),
        (json.dumps({"version": 2, "value": [turn]}), '{"version": 1, "value": 3}', []),
        (*(json.dumps({"version": 1, "value": value}) for value in (turns, settings)), ["kept"]),
    ]
    for conversation, stored_settings, questions in cases:
        items = {"lockstep.conversation": conversation, "lockstep.settings": stored_settings}
        chat.page.evaluate("(items) => { Object.assign(localStorage, items); }", items)
        chat.page.reload()
        expect(chat.page.locator("#model")).not_to_be_empty()
        expect(chat.questions).to_have_text(questions)

    chat.page.evaluate("""() => {
      for (let size = 1 << 23; size >= 1; size >>= 1) {
        try { localStorage.setItem(size, "x".repeat(size)); } catch {}
      }
    }""")
    chat.refuse_writes("conversations")
    chat.exchange("A long question. " * 20, "An answer")
    expect(chat.answers.last).to_have_text("An answer")
    expect(chat.alert).to_contain_text("storage is full")
    assert chat.bodies[0].keys() == {"messages", *STREAMING}

    chat.page.add_init_script("""if (location.search === "?no-storage") {
      Storage.prototype.getItem = Storage.prototype.setItem = () => { throw new Error("denied"); };
      IDBFactory.prototype.open = () => { throw new Error("denied"); };
    }""")
    chat.page.goto(chat.url + "?no-storage")
    chat.exchange("Hi", "Hello")
    expect(chat.answers).to_have_text(["Hello"])


def test_dark_mode_a_phone_and_accessible_names(chat):
    table = "|wide" * 30 + "\n" + "|-" * 30
    chat.exchange("x" * 300, f"{'y' * 300}\n\n```\n{'z' * 300}\n```\n\n{table}")
    brightness = []
    for scheme in ("light", "dark"):
        chat.page.emulate_media(color_scheme=scheme)
        colour = chat.page.evaluate("getComputedStyle(document.body).backgroundColor")
        brightness.append(int(re.search(r"\d+", colour)[0]))
    assert brightness[0] > 200 and brightness[1] < 50

    chat.page.set_viewport_size({"width": 320, "height": 568})
    for selector in ("html", "#scroller"):
        assert chat.page.locator(selector).evaluate("(node) => node.scrollWidth") <= 320
    expect(chat.button("Send")).to_be_in_viewport(ratio=1)
    chat.button("Settings").press("Enter")
    expect(chat.button("Settings")).to_have_attribute("aria-expanded", "true")
    chat.page.keyboard.press("Tab")
    expect(chat.field("System prompt")).to_be_focused()
    expect(chat.field("System prompt")).to_be_in_viewport(ratio=1)

    chat.page.set_viewport_size(DESKTOP)
    tree = chat.page.locator("body").aria_snapshot()
    assert re.findall(r'- (?:button|textbox|combobox|article|region)(?! ")', tree) == []
    assert 'article "You"' in tree and 'article "Model"' in tree


def test_the_page_works_under_a_prefix(chat):
    def forward(route):
        route.fulfill(response=route.fetch(url=route.request.url.replace("/proxy/", "/", 1)))

    chat.page.route("**/proxy/**", forward)
    chat.url += "proxy/"
    chat.requests.clear()
    chat.page.goto(chat.url)
    chat.configure({"Max tokens": 2})
    chat.exchange("Hello")
    expect(chat.last).to_contain_text("to first token")
