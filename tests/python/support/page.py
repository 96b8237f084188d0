"""Drives the chat page in Chromium, and scripts its replies."""

import json

from playwright.sync_api import expect

COMPLETIONS = "**/v1/chat/completions"
BIG_SEED = 2**64 - 1
DONE = "data: [DONE]\n\n"
DESKTOP = {"width": 1000, "height": 600}

# A route can only give a whole body, so a reply that arrives in parts replaces fetch's body.
HOLD_REPLIES = """() => {
  const real = window.fetch;
  const held = (signal) => new Response(new ReadableStream({
    start(stream) {
      window.reply = { stream, signal };
      signal.addEventListener("abort", () => stream.error(signal.reason));
    },
  }));
  window.fetch = async (path, options) => options.body ? held(options.signal) : real(path, options);
}"""
STORED = """([name, store]) => new Promise((resolve) => {
  indexedDB.open(name).onsuccess = ({ target: { result: database } }) => {
    const request = database.transaction(store).objectStore(store).getAll();
    request.onsuccess = () => resolve(request.result);
    database.close();
  };
})"""
REFUSE_WRITES = """(stores) => {
  const put = (window.realPut ??= IDBObjectStore.prototype.put);
  IDBObjectStore.prototype.put = function (...values) {
    return stores.includes(this.name) ? this.transaction.abort() : put.apply(this, values);
  };
}"""
PUSH = "(parts) => parts.forEach((part) => window.reply.stream.enqueue(new Uint8Array(part)))"


def event(**members):
    return f"data: {json.dumps({'seed': BIG_SEED, **members}, ensure_ascii=False)}\n\n"


def delta(**members):
    return event(choices=[{"delta": members, "finish_reason": None}])


def ending(reason="stop"):
    details = {"cached_tokens": 32}
    usage = {"prompt_tokens": 40, "completion_tokens": 11, "prompt_tokens_details": details}
    timings = {"prompt_seconds": 0.25, "completion_seconds": 0.5}
    last = event(choices=[{"delta": {}, "finish_reason": reason}])
    return last + event(choices=[], usage=usage, timings=timings) + DONE


def error(message):
    return {"error": {"message": message, "type": "server_error", "code": None}}


def user(text):
    return {"role": "user", "content": text}


def assistant(text, **more):
    return {"role": "assistant", "content": text, **more}


class Chat:
    """One tab, with a record of its requests and of what its console complained about."""

    def __init__(self, page):
        self.page = page
        self.url = ""
        self.requests, self.complaints, self.expected_failures = [], [], []
        page.context.on("request", lambda request: self.requests.append(request))
        page.on("pageerror", lambda failure: self.complaints.append(str(failure)))
        page.on("console", self.note)
        self.message = page.get_by_role("textbox", name="Message", exact=True)
        self.questions = page.locator(".bubble")
        self.answers = page.locator(".answer .content")
        self.last = page.locator(".answer").last
        self.titles = page.locator("#chat-list .title:visible")
        self.notice = page.locator("#notice")
        self.alert = page.get_by_role("alert")

    def open(self, server):
        self.url = server.url.rstrip("/") + "/"
        self.requests, self.complaints, self.expected_failures = [], [], []
        self.page.goto(self.url)
        return self

    def reset(self):
        self.page.unroute_all()
        self.page.evaluate("try { sessionStorage.clear(); } catch {}")
        self.page.goto("about:blank")
        session = self.page.context.new_cdp_session(self.page)
        origin = "/".join(self.url.split("/")[:3])
        session.send("Storage.clearDataForOrigin", {"origin": origin, "storageTypes": "all"})
        session.detach()
        self.page.set_viewport_size(DESKTOP)
        self.page.emulate_media(color_scheme="light")

    def note(self, message):
        if message.type in ("error", "warning"):
            self.complaints.append(message.text)

    def check(self):
        assert [each.url for each in self.requests if not each.url.startswith(self.url)] == []
        expected = tuple(f"Failed to load resource: {text}" for text in self.expected_failures)
        assert [text for text in self.complaints if not text.startswith(expected)] == []

    def expect_status(self, status):
        self.expected_failures.append(f"the server responded with a status of {status}")

    @property
    def bodies(self):
        return [each.post_data_json for each in self.requests if each.method == "POST"]

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def configure(self, values):
        if not self.field("Seed").is_visible():
            self.button("Settings").click()
        for label, value in values.items():
            self.field(label).fill(str(value))

    def script(self, body, status=200):
        """Gives the next request this reply."""
        if status != 200:
            self.expect_status(status)
        self.page.route(COMPLETIONS, lambda route: route.fulfill(status=status, body=body), times=1)

    def send(self, text):
        self.message.fill(text)
        self.message.press("Enter")

    def wait(self):
        expect(self.button("Send")).to_be_enabled(timeout=60_000)

    def reload(self):
        self.page.reload()
        self.wait()

    def act(self, title, action):
        """Chooses an action of a conversation in the list."""
        self.page.bring_to_front()  # a click waits for frames, which a tab behind draws slowly
        self.button(f"Actions for {title}").click()
        self.button(action).click()

    def attach(self, name, data, kind="text/plain"):
        self.page.set_input_files("#chooser", {"name": name, "mimeType": kind, "buffer": data})

    def stored(self, store, database="lockstep-conversations"):
        return self.page.evaluate(STORED, [database, store])

    def refuse_writes(self, *stores):
        """Until the next reload, IndexedDB acts as if it had no room in these stores."""
        self.page.evaluate(REFUSE_WRITES, list(stores))

    def exchange(self, question, answer=None):
        if answer is not None:
            self.script(delta(content=answer) + ending())
        self.send(question)
        self.wait()

    def send_and_hold(self, text):
        self.wait()
        self.page.evaluate(HOLD_REPLIES)
        self.send(text)

    def push(self, text, size=4096):
        data = list(text.encode())
        self.page.evaluate(PUSH, [data[at : at + size] for at in range(0, len(data), size)])

    def finish(self):
        self.push(ending())
        self.page.evaluate("window.reply.stream.close()")
        self.wait()

    def clipboard(self):
        return self.page.evaluate("navigator.clipboard.readText()")
