"""Measures prefill and decode against OpenVINO GenAI and ONNX Runtime GenAI, in one run.

OpenVINO reads Lockstep's GGUF file. ONNX Runtime needs a folder from its own model builder, of the
same model. Both get the same 512 token ids, and then decode 64 tokens after a prompt of one.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from engines import Figures, Lockstep, Work

WORK = Work(512, 64)
Generate = Callable[[list[int], int], None]  # a prompt, and how many tokens to write


def openvino(model: Path, threads: int) -> Generate:
    import openvino as ov
    import openvino_genai

    pipeline = openvino_genai.LLMPipeline(str(model), "CPU", INFERENCE_NUM_THREADS=threads)

    def generate(prompt: list[int], count: int) -> None:
        ids = ov.Tensor(np.array([prompt], dtype=np.int64))
        pipeline.generate(ids, max_new_tokens=count, ignore_eos=True, do_sample=False)

    return generate


def onnx_runtime(folder: Path, threads: int) -> Generate:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime_genai as genai

    config = genai.Config(str(folder))
    options = f'{{"session_options": {{"intra_op_num_threads": {threads}}}}}'
    config.overlay(f'{{"model": {{"decoder": {options}}}}}')
    model = genai.Model(config)

    def generate(prompt: list[int], count: int) -> None:
        parameters = genai.GeneratorParams(model)
        length = len(prompt) + count
        parameters.set_search_options(max_length=length, min_length=length, do_sample=False)
        generator = genai.Generator(model, parameters)
        generator.append_tokens(prompt)
        for _ in range(count):
            generator.generate_next_token()

    return generate


def measurer(generate: Generate) -> Callable[[], Figures]:
    random = np.random.default_rng(0)

    def seconds(length: int, count: int) -> float:
        prompt = random.integers(100, 10_000, length).tolist()  # new, so no cache has it
        start = time.perf_counter()
        generate(prompt, count)
        return time.perf_counter() - start

    seconds(WORK.prompt, 4)  # to warm up
    return lambda: {
        "prefill": WORK.prompt / seconds(WORK.prompt, 1),
        "decode": WORK.generate / seconds(1, WORK.generate),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gguf", type=Path)
    parser.add_argument("onnx", type=Path)
    parser.add_argument("--lockstep", default="build/release/lockstep")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()

    ours = Lockstep(arguments.lockstep, ("--threads", arguments.threads))
    engines: dict[str, Callable[[], Figures]] = {
        ours.name: lambda: ours.measure(arguments.gguf, WORK),
        "OpenVINO GenAI": measurer(openvino(arguments.gguf, arguments.threads)),
        "ONNX Runtime GenAI": measurer(onnx_runtime(arguments.onnx, arguments.threads)),
    }
    samples: dict[str, list[Figures]] = {name: [] for name in engines}
    for name in [*engines, *reversed(engines)] * arguments.rounds:
        samples[name].append(engines[name]())

    print("| Engine | Prefill, 512 tokens | Decode |\n|---|--:|--:|")
    for name, runs in samples.items():
        prefill, decode = (
            statistics.median(run[figure] for run in runs) for figure in ("prefill", "decode")
        )
        print(f"| {name} | {prefill:.0f} | {decode:.1f} |")


if __name__ == "__main__":
    main()
