"""The browser for the tests of the chat page."""

import shutil

import pytest


@pytest.fixture(scope="module")
def tab():
    from playwright.sync_api import sync_playwright

    from support.page import DESKTOP, Chat

    path = shutil.which("chromium")
    assert path, "these tests need the chromium package"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        permissions = ["clipboard-read", "clipboard-write"]
        yield Chat(browser.new_context(permissions=permissions, viewport=DESKTOP).new_page())


@pytest.fixture
def open_chat(tab, serve):
    """Opens a new server's page, which must keep to that origin and leave the console clean."""
    yield lambda model, *flags: tab.open(serve(model, *flags))
    try:
        tab.check()
    finally:
        tab.reset()


@pytest.fixture
def chat(open_chat, talker):
    from playwright.sync_api import expect

    chat = open_chat(talker)
    expect(chat.page.locator("#model")).not_to_be_empty()
    return chat
