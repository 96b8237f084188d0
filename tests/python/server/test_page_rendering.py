"""How the chat page draws an answer: Markdown, code and maths, with all else left as text."""

from playwright.sync_api import expect

from support.page import (
    delta,
    ending,
)

RENDER = """async (sources) => {
  const { renderMarkdown } = await import(new URL("page/markdown.js", location));
  return sources.map((source) => renderMarkdown(source).innerHTML
    .replace(/ (rel|target)="[^"]*"|<div><span>.*?<.button><.div>/g, ""));
}"""


def code(text):
    return f'<div class="code"><pre><code>{text}</code></pre></div>'


MARKDOWN = {
    "a\nb\n\nc": "<p>a\nb</p><p>c</p>",
    "# A\n### B *c* ##\n#no": "<h2>A</h2><h4>B <em>c</em></h4><p>#no</p>",
    "A\n===\n\n* * *": "<h2>A</h2><hr>",
    "*a* __b__ ~~c~~": "<p><em>a</em> <strong>b</strong> <del>c</del></p>",
    "***a*** **b*c*d**": "<p><em><strong>a</strong></em> <strong>b<em>c</em>d</strong></p>",
    "2 * 3 * 4, snake_case_name, \\*a\\*": "<p>2 * 3 * 4, snake_case_name, *a*</p>",
    "`*a*` `` b`c `` `d": "<p><code>*a*</code> <code>b`c</code> `d</p>",
    "**open [half](http": "<p>**open [half](http</p>",
    "````md\n```\n# a\n````\nb": code("```\n# a") + "<p>b</p>",
    "~~~\nopen\n\n  end": code("open\n\n  end"),
    "- a\n  - b\n\t- c\n- d": (
        "<ul><li><p>a</p><ul><li><p>b</p><ul><li><p>c</p></li></ul></li></ul></li>"
        "<li><p>d</p></li></ul>"
    ),
    "3. a\n  * b\n\n4. c\n   ```\n   d\n   ```\n\ne": (
        '<ol start="3"><li><p>a</p><ul><li><p>b</p></li></ul></li>'
        f"<li><p>c</p>{code('d')}</li></ol><p>e</p>"
    ),
    "> a\n> > b\n\nc": "<blockquote><p>a</p><blockquote><p>b</p></blockquote></blockquote><p>c</p>",
    "| a | b |\n|---|--:|\n| `c\\|d` | e | f |\n| g": (
        '<div class="table"><table><thead><tr><th>a</th><th class="right">b</th></tr></thead>'
        '<tbody><tr><td><code>c|d</code></td><td class="right">e | f</td></tr>'
        "<tr><td>g</td></tr></tbody></table></div>"
    ),
    '[*a*](https://a.test/b_(c) "d")': '<p><a href="https://a.test/b_(c)"><em>a</em></a></p>',
    "[http://a.test](http://b.test)": '<p><a href="http://b.test/">http://a.test</a></p>',
    "(see http://a.test/b_c_d).": (
        '<p>(see <a href="http://a.test/b_c_d">http://a.test/b_c_d</a>).</p>'
    ),
    "<mailto:a@b.test>": '<p><a href="mailto:a@b.test">mailto:a@b.test</a></p>',
}


def test_markdown_drawn_at_once_and_by_the_character(chat):
    rendered = chat.page.evaluate(RENDER, list(MARKDOWN))
    assert dict(zip(MARKDOWN, rendered, strict=True)) == MARKDOWN
    differences = chat.page.evaluate(
        """async (source) => {
          const { renderMarkdown } = await import(new URL("page/markdown.js", location));
          const { patch } = await import(new URL("page/dom.js", location));
          const shown = document.createElement("div");
          return [...source].map((_, index) => source.slice(0, index + 1)).filter((prefix) => {
            patch(shown, renderMarkdown(prefix));
            return !shown.isEqualNode(renderMarkdown(prefix));
          });
        }""",
        "\n\n".join(source for source in MARKDOWN if not source.startswith("~~~")),
    )
    assert differences == []


def test_pathological_markdown_ends_with_bounded_depth_and_size(chat):
    units = ["*", "*a ", "**a*", "_a ", "[", "[a](", '[a](b "', "![", "`", "` ``", "> ", "- "]
    units += ["1. ", "|", " ", "#", "# ", "\\", "<http:", "http://a(", "\n", "~"]
    units += ["$", "$a ", "\\(", "\\[\n"]
    sources = [unit * (20_000 // len(unit)) + "end" for unit in units]
    sources += [
        "*a " * 5000 + "end" + " a*" * 5000,
        "[" * 5000 + "end" + "](http://a.test)" * 5000,
        "".join(" " * 2 * depth + "- end\n" for depth in range(300)),
        "|a" * 5000 + "\n" + "|-" * 5000 + "\n" + "|end\n" * 5000,
    ]
    results = chat.page.evaluate(
        """async (sources) => {
          const { renderMarkdown } = await import(new URL("page/markdown.js", location));
          const depth = (node) =>
            [...node.children].reduce((most, child) => Math.max(most, 1 + depth(child)), 0);
          return sources.map((source) => {
            const root = renderMarkdown(source);
            return [root.textContent.includes("end"), depth(root), root.innerHTML.length];
          });
        }""",
        sources,
    )
    for source, (kept, depth, size) in zip(sources, results, strict=True):
        assert kept and depth < 64 and size < 20 * len(source), source[:20]


def test_html_stays_text_and_only_safe_links_are_made(chat):
    html = '<img src="http://a.test/x" onerror="window.ran=1"><script>window.ran=1</script> &lt;'
    addresses = ["javascript:alert(1)", "JaVaScRiPt:x", "<java\tscript:x>", "data:text/html,x"]
    addresses += ["file:///x", "//a.test", "v1/models"]
    links = " ".join(f"[bad]({address})" for address in addresses)
    answer = f"{html}\n\n{links} ![cat](http://b.test/cat.png)\n\n```<i>\n{html}\n```"
    chat.script(delta(reasoning_content=html) + delta(content=answer) + ending())
    chat.exchange(f"**{html}**")
    expect(chat.questions).to_have_text(f"**{html}**")
    expect(chat.answers.locator("p").first).to_have_text(html)
    expect(chat.last.locator("details p")).to_have_text(html)
    expect(chat.answers.locator("pre")).to_have_text(html)
    expect(chat.page.locator("main :is(img, script, i)")).to_have_count(0)
    found = chat.answers.locator("a").evaluate_all("(all) => all.map((a) => [a.href, a.rel])")
    safe = ["http://a.test/x", "http://b.test/cat.png"]
    assert found == [[address, "noopener noreferrer"] for address in safe]
    assert chat.page.evaluate("window.ran") is None


def test_code_is_coloured_as_it_arrives_and_stays_text(chat):
    source = 'def f():\n    return "<b>&amp;</b>"'
    chat.send_and_hold("Code")
    chat.push(delta(content="```nonsense\ndef\n```\n```py\ndef f():"))
    expect(chat.answers.locator(".hljs-keyword")).to_have_text(["def"])
    chat.push(delta(content=source.removeprefix("def f():") + "\n```"))
    chat.finish()
    expect(chat.answers.locator(".hljs-string")).to_have_text('"<b>&amp;</b>"')
    expect(chat.answers.locator("b")).to_have_count(0)
    chat.button("Copy code").last.click()
    expect(chat.button("Copied")).to_be_visible()
    assert chat.clipboard() == source


def test_a_grammar_that_never_ends_costs_only_its_own_colours(chat):
    script = """self.hljs = { configure() {}, getLanguage: () => true, highlight(language, code) {
      while (language === "slow");
      return { value: `<span class="hljs-keyword">${code}</span>` };
    } };"""
    context, address = chat.page.context, "**/highlight.min.js"
    context.route(address, lambda route: route.fulfill(body=script, content_type="text/javascript"))
    try:
        chat.exchange("Code", "```slow\na\n```\n```quick\nb\n```")
        expect(chat.answers.locator(".hljs-keyword")).to_have_text(["b"], timeout=30_000)
        expect(chat.answers.locator("pre")).to_have_text(["a", "b"])
    finally:
        context.unroute(address)


def test_maths_is_typeset_and_other_dollars_stay_text(chat):
    formulas = ["$a_1 * b_2 * c$", r"\(\mathbb{R}\pmb{x}\)", "$$\nx\n=\n- y\n$$", r"\[\frac12\]"]
    texts = ["$5 and $10, or $5-$10", "$HOME/$USER", r"$\frac{$", r"$\def\a{\a\a}\a$", "$$ open"]
    unsafe = r"$\href{http://a.test}{x} \includegraphics{a} \htmlStyle{color:red}{y}$"
    chat.exchange("Maths", "\n\n".join([*texts, "`$x$`", *formulas, unsafe]))
    assert chat.answers.locator("p").all_text_contents()[:6] == [*texts, "$x$"]
    expect(chat.answers.locator("math")).to_have_count(5)
    expect(chat.answers.locator("math[display=block]")).to_have_count(2)
    expect(chat.answers.locator("math").nth(1)).to_contain_text("ℝ")
    expect(chat.answers.locator("mfrac")).to_be_visible()
    expect(chat.answers.locator("a, em, h2, li, mglyph, [href], [src], [style]")).to_have_count(0)
