"""The commands and the server give the CPU's bits on one emulated GPU, and on several."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.cases import CASES
from support.checkpoints import prompt_for, saved_checkpoint
from support.drafters import Request, run_requests, save_dflash
from support.encoders import ENCODERS, TEXTS, run_case
from support.image_files import photo, saved
from support.paths import FIXTURES
from support.program import UNSUPPORTED, assert_refused, assert_same_bits
from support.server import CHAT, user
from support.vision import VISION_CASES, image_flags, pictures, saved_vision_model, vision_reference

THREE = ["--device", "cuda:0,1,2"]
GGUF = FIXTURES / "gguf"


@pytest.mark.parametrize("name", CASES)
def test_each_architecture_on_three_gpus(emulated, name):
    arguments = [saved_checkpoint(name), prompt_for(name)[:12], "--chunk", 7]
    assert_same_bits(emulated.logits(*arguments, *THREE), emulated.logits(*arguments))


@pytest.mark.parametrize("name", VISION_CASES)
def test_each_tower(emulated, name, tmp_path):
    model, (tokens, _) = saved_vision_model(name), vision_reference(name)
    assert not emulated.json("info", model, *THREE)["gpu"]["tower_on_cpu"]
    arguments = [model, tokens, *image_flags(tmp_path, pictures())]
    assert_same_bits(emulated.logits(*arguments, *THREE), emulated.logits(*arguments))


@pytest.mark.parametrize("name", ENCODERS)
def test_each_encoder_on_three_gpus(emulated, name):
    texts = TEXTS[:3]
    assert_same_bits(run_case(emulated, name, texts, *THREE), run_case(emulated, name, texts))


def assert_same_proposals(emulated, model, draft):
    requests = [Request([7, 8, 9] * 4, 12), Request([7, 8, 9] * 5, 6)]
    on_cpu, on_gpus = (
        run_requests(emulated.path.parent, model, requests, draft, 3, device=device)
        for device in ("cpu", THREE[1])
    )
    assert on_gpus == on_cpu
    assert on_gpus[0].drafted_tokens > 10


@pytest.mark.parametrize(
    ("model", "draft"),
    [
        ("qwen3_5-tied.mtp.gguf", "mtp"),
        ("qwen4_exp.gguf", "mtp"),
        ("gemma4.gguf", GGUF / "gemma4.assistant.gguf"),
    ],
)
def test_drafters_that_borrow_from_their_target(emulated, model, draft):
    assert_same_proposals(emulated, GGUF / model, draft)


def test_a_drafter_that_reads_blocks_on_other_gpus(emulated, tiny, tmp_path):
    model = tiny("qwen3_5")
    assert_same_proposals(
        emulated, model, save_dflash(tmp_path, model, {"block_size": 8, "target_layer_ids": [0, 1]})
    )


def test_receipts_from_a_server_that_loads_its_tower_pass_on_the_cpu(
    serve_emulated, lockstep, viewer
):
    server = serve_emulated(viewer, "--device", "cuda:1,0")
    data = base64.b64encode(saved(photo(70, 40), "PNG")).decode()
    picture = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}
    questions = [user("Tell a story."), user([picture]), user("Tell another.")]

    def ask(messages):
        return server.post(CHAT, messages=messages, max_tokens=10, ignore_eos=True, receipt=True)

    with ThreadPoolExecutor(3) as pool:
        replies = "".join(json.dumps(reply) + "\n" for reply in pool.map(ask, questions))
    lines = lockstep.output("verify", viewer, "-", "--json", stdin=replies.encode()).splitlines()
    assert [json.loads(line)["verdict"] for line in lines] == ["passed"] * 3


def test_the_audit_compares_the_gpus_with_the_cpu(emulated, talker):
    report = emulated.json("audit", talker, "--device", "cuda:0,1", "--only", "devices")
    assert [(each["condition"], each["verdict"]) for each in report["findings"]] == [
        ("devices", "exact")
    ]


def test_a_gpu_that_is_not_there_is_named(emulated, talker):
    result = emulated.attempt("run", talker, "hello", "--device", "cuda:0,3")
    assert_refused(result, UNSUPPORTED, "cannot use cuda:3")
