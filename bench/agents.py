"""Times a trace of three agents through Lockstep's server and through llama-server.

The agents share a system prompt of 1,400 tokens, and take four turns each of about 120. Their
replies of 60 come back reworded. Then one regenerates its last answer, one edits its second
message, and one changes the system prompt's last line. Each run is a fresh process with a warm-up,
and both servers get the same requests. Keep the machine idle.
"""

import argparse
import shlex
import statistics
import string
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

from servers import Client, Json, mirrored, serving

Conversation = list[Json]
REPLY = {"max_tokens": 60, "ignore_eos": True, "temperature": 0}


def make_trace(client: Client) -> list[list[Conversation]]:
    """Each agent's requests. `client` only counts tokens."""
    random = Random(1)

    def text(tokens: int) -> str:
        words: list[str] = []
        while len(client.post("/tokenize", {"content": " ".join(words)})["tokens"]) < tokens:
            words.append("".join(random.choices(string.ascii_lowercase, k=2)))
        return " ".join(words)

    rules = text(1385)
    system = {"role": "system", "content": f"{rules}\n{text(14)}"}
    agents = []
    for _ in range(3):
        history, requests = [system], []
        for _ in range(4):
            history = [*history, {"role": "user", "content": text(random.randint(110, 130))}]
            requests.append(history)
            history = [*history, {"role": "assistant", "content": text(60)}]
        agents.append(requests)

    regenerating, editing, changing = agents
    regenerating.append(regenerating[-1])
    *before, second = editing[1]
    kept = second["content"][: len(second["content"]) // 3]
    editing.append([*before, second | {"content": kept + text(80)}])
    changing.append([system | {"content": f"{rules}\n{text(14)}"}, *changing[-1][1:]])
    return agents


def play(client: Client, agents: list[list[Conversation]], at_once: bool) -> tuple[float, int]:
    """The seconds that the trace takes, and the prompt tokens that are computed."""

    def send(requests: list[Conversation]) -> int:
        computed = 0
        for messages in requests:
            usage = client.chat(messages, **REPLY)["usage"]
            if usage["completion_tokens"] != REPLY["max_tokens"]:
                raise SystemExit(f"a reply has the wrong length: {usage}")
            computed += usage["prompt_tokens"] - usage["prompt_tokens_details"]["cached_tokens"]
        return computed

    client.chat([{"role": "user", "content": "warm up"}], max_tokens=8)
    in_turn = [[request for turn in zip(*agents, strict=True) for request in turn]]
    start = time.perf_counter()
    with ThreadPoolExecutor(len(agents)) as pool:
        computed = sum(pool.map(send, agents if at_once else in_turn))
    return time.perf_counter() - start, computed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a GGUF file")
    parser.add_argument("--lockstep", default="build/release/lockstep")
    parser.add_argument("--llama-server", required=True)
    parser.add_argument("--llama-flags", default="", help="more flags for llama-server")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--at-once", action="store_true", help="the agents do not take turns")
    options = parser.parse_args()

    ours = [options.lockstep, "serve", options.model, "--threads", options.threads]
    ours += ["--draft", "none"]  # random weights fall into loops, which drafts would race through
    theirs = [options.llama_server, "-m", options.model, "-t", options.threads]
    theirs += ["-fa", "on", "-c", 16384, *shlex.split(options.llama_flags)]
    servers = [("Lockstep", ours), ("llama-server", theirs)]
    with serving(ours) as client:
        agents = make_trace(client)
    seconds: list[list[float]] = [[], []]
    for index in mirrored(2, options.rounds):
        name, command = servers[index]
        with serving(command) as client:
            took, computed = play(client, agents, options.at_once)
        seconds[index].append(took)
        print(f"{name}: {took:.1f} s, {computed} prompt tokens computed", flush=True)
    first, second = map(statistics.median, seconds)
    print(f"medians: {first:.1f} s and {second:.1f} s; ratio {second / first:.2f}")


if __name__ == "__main__":
    main()
