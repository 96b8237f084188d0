"""The chat page's list of conversations, its tabs, its text files and its upgrade, in Chromium."""

import json

import pytest
from playwright.sync_api import expect

from support.page import Chat, assistant, delta, user

# What release 0.1 stored for two exchanges.
RELEASED = (
    '{"version":1,"value":[{"question":"Größe?","answer":"**Big**","reasoning":"Hm",'
    '"ending":"stop","seed":"18446744073709551615","figures":{"promptTokens":40,"cachedTokens":32,'
    '"completionTokens":11,"promptSeconds":0.25,"completionSeconds":0.5}},{"question":"More",'
    '"answer":"Hal","reasoning":"","ending":"cancelled","seed":"7","figures":null}]}'
)
OLD_COPY = "localStorage.getItem('lockstep.conversation')"


@pytest.fixture
def chat(open_chat, talker):
    chat = open_chat(talker)
    chat.wait()
    return chat


@pytest.fixture
def second_tab(chat):
    """Opens the first tab's address in another."""
    other = Chat(chat.page.context.new_page())

    def open_it():
        other.page.goto(chat.page.url)
        other.wait()
        return other

    yield open_it
    other.page.close()
    assert other.complaints == []


def start_new(chat):
    chat.button("New chat").click()
    expect(chat.questions).to_have_count(0)


def test_conversations_are_kept_searched_renamed_exported_and_deleted(chat):
    chat.exchange("Apples", "They are *red* (mostly).")
    start_new(chat)
    chat.exchange("<b>Pears</b>", "Größer")
    expect(chat.titles).to_have_text(["<b>Pears</b>", "Apples"])
    searches = {"(MOSTLY apples": ["Apples"], "GRÖßER": ["<b>Pears</b>"], "red pears": []}
    for words, titles in searches.items():
        chat.field("Search conversations").fill(words)
        expect(chat.titles).to_have_text(titles)
    expect(chat.page.get_by_text("No conversation has those words")).to_be_visible()
    chat.field("Search conversations").fill("")

    chat.act("Apples", "Rename")
    chat.field("Title").fill("Fruit: a/b")
    chat.field("Title").press("Enter")
    chat.button("Fruit: a/b").click()
    expect(chat.questions).to_have_text(["Apples"])
    chat.exchange("Why?", "Sun")
    assert chat.bodies[-1]["messages"][0] == user("Apples")
    chat.reload()
    expect(chat.titles).to_have_text(["Fruit: a/b", "<b>Pears</b>"])
    expect(chat.questions).to_have_text(["Apples", "Why?"])

    model = chat.bodies[0]["model"]
    with chat.page.expect_download() as download:
        chat.act("Fruit: a/b", "Export as Markdown")
    assert download.value.suggested_filename == "Fruit a b.md"
    assert download.value.path().read_text() == (
        f"# Fruit: a/b\n\n## You\n\nApples\n\n## {model}\n\nThey are *red* (mostly).\n\n"
        f"## You\n\nWhy?\n\n## {model}\n\nSun\n"
    )

    chat.act("Fruit: a/b", "Delete")
    chat.button("Keep").click()
    chat.act("Fruit: a/b", "Delete")
    chat.button("Delete for good").click()
    expect(chat.titles).to_have_text(["<b>Pears</b>"])
    expect(chat.questions).to_have_count(0)
    assert len(chat.stored("conversations")) == 1


def test_on_a_phone_the_list_gives_way_and_a_stopped_answer_is_kept(chat):
    chat.page.set_viewport_size({"width": 320, "height": 568})
    chat.send_and_hold("First")
    chat.push(delta(content="Half"))
    expect(chat.answers).to_have_text("Half")
    start_new(chat)
    chat.reload()
    expect(chat.titles).to_have_count(0)
    chat.button("Chats").click()
    assert chat.page.locator("html").evaluate("(node) => node.scrollWidth") <= 320
    chat.button("First").click()
    expect(chat.last).to_contain_text("HalfStopped.")
    expect(chat.message).to_be_visible()


def test_an_answer_outlives_a_tab_that_had_no_time_to_save_it(chat):
    chat.send_and_hold("First")
    chat.push(delta(content="Half"))
    expect(chat.answers).to_have_text("Half")
    chat.refuse_writes("conversations")
    chat.page.evaluate("dispatchEvent(new Event('pagehide'))")
    chat.reload()
    expect(chat.last).to_contain_text("HalfStopped.")
    expect(chat.titles).to_have_text(["First"])
    assert chat.page.evaluate("Object.keys(localStorage)") == []


def test_two_tabs_follow_each_other_and_lose_nothing(chat, second_tab):
    chat.exchange("One", "1")
    other = second_tab()
    other.exchange("Two", "2")
    expect(chat.answers).to_have_text(["1", "2"])

    chat.send_and_hold("Mine")
    expect(other.questions).to_have_text(["One", "Two", "Mine"])
    other.exchange("Theirs", "4")
    chat.push(delta(content="3"))
    chat.finish()
    expect(chat.notice).to_contain_text("now a copy")
    for tab, answers in [(chat, ["1", "2", "3"]), (other, ["1", "2", "", "4"])]:
        expect(tab.titles).to_have_text(["One (copy)", "One"])
        tab.reload()
        expect(tab.answers).to_have_text(answers)

    chat.send_and_hold("Last")
    other.act("One (copy)", "Rename")
    other.field("Title").fill("Renamed")
    other.button("Save").click()
    expect(other.titles).to_have_text(["Renamed", "One"])
    chat.finish()
    expect(chat.titles).to_have_text(["Renamed", "One"])
    chat.act("One", "Delete")
    chat.button("Delete for good").click()
    expect(other.questions).to_have_count(0)
    expect(other.titles).to_have_text(["Renamed"])


def test_the_released_conversation_survives_the_upgrade(chat):
    chat.page.evaluate("(text) => localStorage.setItem('lockstep.conversation', text)", RELEASED)
    chat.page.add_init_script("""if (location.search === "?full") {
      IDBObjectStore.prototype.put = function () { this.transaction.abort(); };
    }""")
    chat.page.goto(chat.url + "?full")
    expect(chat.answers).to_have_text(["Big", "Hal"])
    expect(chat.alert).to_contain_text("storage is full")
    assert chat.page.evaluate(OLD_COPY) == RELEASED

    chat.page.goto(chat.url)
    expect(chat.answers).to_have_text(["Big", "Hal"])
    assert chat.page.evaluate(OLD_COPY) is None
    [stored] = chat.stored("conversations")
    added = {"pictures": [], "files": [], "model": ""}
    assert stored["turns"] == [turn | added for turn in json.loads(RELEASED)["value"]]
    start_new(chat)
    chat.reload()
    expect(chat.titles).to_have_text(["Größe?"])
    chat.titles.click()
    chat.exchange("Go on", "Done")
    first = [user("Größe?"), assistant("**Big**", reasoning_content="Hm")]
    assert chat.bodies[0]["messages"] == [*first, user("More"), assistant("Hal"), user("Go on")]


def test_text_files_are_checked_sent_and_kept(chat):
    expect(chat.button("Attach text")).to_be_visible()
    refused = {
        "a.pdf": (b"%PDF-1.7\0\xff", "is not plain text in UTF-8 or UTF-16."),
        "latin.txt": ("Größe".encode("latin-1"), "is not plain text in UTF-8 or UTF-16."),
        "blank.txt": (b"\n", "is empty."),
        "vast.log": (b"x" * (2**20 + 1), "is larger than the limit of 1 MiB for text."),
    }
    for name, (data, problem) in refused.items():
        chat.attach(name, data)
        expect(chat.alert).to_have_text(f"{name} {problem}")
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        chat.attach(f"{encoding}.md", "<b>Größe</b>\r\n```\r\n".encode(encoding))
        expect(chat.button(f"Remove {encoding}.md")).to_be_visible()
    chat.button("Remove utf-8.md").click()
    chat.exchange("Compare", "Same")
    quoted = "{}.md:\n````\n<b>Größe</b>\n```\n````\n\n"
    asked = user(quoted.format("utf-8-sig") + quoted.format("utf-16") + "Compare")
    assert chat.bodies[0]["messages"] == [asked]

    chat.reload()
    chat.page.get_by_text("utf-16.md").click()
    expect(chat.page.locator(".text-file[open] pre")).to_contain_text("<b>Größe</b>")
    chat.exchange("Sure?", "Yes")
    assert chat.bodies[1]["messages"][0] == asked
