"""Has eight clients ask three real models at random, on a server with room for one of them.

It checks every answer against the one that the request gets alone, and reports the longest wait
and the server's peak memory. A fifth of the clients leave without reading their reply.
"""

import argparse
import json
import random
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from servers import Client, Json, serving

CLIENTS = 8
TURNS = 25
TEXTS = ["Name a colour.", "Why is the sky blue? " * 40, "Count to five."]


def requests_for(chats: list[str], embedder: str) -> list[tuple[str, Json]]:
    requests: list[tuple[str, Json]] = []
    for text in TEXTS:
        requests.append(("/api/embed", {"model": embedder, "input": text}))
        for model in chats:
            body = {"model": model, "messages": [{"role": "user", "content": text}]}
            options = {"seed": 1, "num_predict": 6}
            requests.append(
                ("/api/chat", body | {"stream": False, "logprobs": True, "options": options})
            )
    return requests


def answer(server: Client, path: str, body: Json) -> object:
    reply = server.post(path, body)
    return reply.get("embeddings") or reply["logprobs"]


def leave_early(server: Client, path: str, body: Json, seconds: float) -> None:
    data = json.dumps(body)
    with socket.create_connection(("127.0.0.1", int(server.url.rsplit(":", 1)[1]))) as connection:
        head = f"POST {path} HTTP/1.1\r\nContent-Length: {len(data)}\r\n\r\n"
        connection.sendall((head + data).encode())
        time.sleep(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chats", nargs=2)
    parser.add_argument("embedder")
    parser.add_argument("--lockstep", default="build/release/lockstep")
    arguments, flags = parser.parse_known_args()
    models = [*arguments.chats, arguments.embedder]
    requests = requests_for(arguments.chats, arguments.embedder)

    with serving([arguments.lockstep, "serve", *models, *flags]) as server:
        solitary = [answer(server, *request) for request in requests]

        def take_turns(seed: int) -> list[tuple[bool, float]]:
            chance = random.Random(seed)
            results = []
            for _ in range(TURNS):
                index, start = chance.randrange(len(requests)), time.perf_counter()
                if chance.random() < 0.2:
                    leave_early(server, *requests[index], chance.random() / 2)
                    continue
                is_same = answer(server, *requests[index]) == solitary[index]
                results.append((is_same, time.perf_counter() - start))
            return results

        with ThreadPoolExecutor(CLIENTS) as pool:
            results = [each for turns in pool.map(take_turns, range(CLIENTS)) for each in turns]
        status = Path(f"/proc/{server.process_id}/status").read_text()

    print(
        f"{sum(is_same for is_same, _ in results)} of {len(results)} answers were the solitary ones"
    )
    print(f"the longest took {max(seconds for _, seconds in results):.1f} s")
    peak_kib = int(re.findall(r"VmHWM:\s*(\d+)", status)[0])
    print(f"the server's peak was {peak_kib / 1024:.0f} MiB")


if __name__ == "__main__":
    main()
