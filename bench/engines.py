"""How to make Lockstep, llama.cpp and ik_llama.cpp do the same work, each in a fresh process."""

import json
import os
import re
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

Figures = dict[str, float]  # any of prefill, decode, start and memory


@dataclass(frozen=True)
class Work:
    """A prefill, and decoding from an empty context or, with `follows`, after that prompt."""

    prompt: int
    generate: int
    follows: bool = False
    sequences: int = 1
    activations: str = "int8"  # for Lockstep


@dataclass(frozen=True)
class Finished:
    output: str
    seconds: float
    peak_bytes: int


def run(command: list[object], with_errors: bool = False, cwd: str | None = None) -> Finished:
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), stdin=subprocess.DEVNULL, stdout=output, stderr=errors, cwd=cwd
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        log = errors.read().decode(errors="replace")
        if process.returncode != 0:
            raise SystemExit(f"{command[0]} failed: {log.strip()[-500:]}")
        text = output.read().decode(errors="replace")
        return Finished(text + (log if with_errors else ""), seconds, usage.ru_maxrss * 1024)


@dataclass(frozen=True)
class Lockstep:
    program: str
    flags: tuple[object, ...]
    name: str = "Lockstep"

    def bench(self, model: Path, *flags: object) -> Finished:
        return run([self.program, "bench", model, "--repeat", 1, "--json", *flags, *self.flags])

    def measure(self, model: Path, work: Work) -> Figures:
        decode = ["--generate", work.generate, "--sequences", work.sequences]
        decode += ["--activations", work.activations]
        if not work.follows:
            runs = [self.bench(model, "--prompt", work.prompt, *decode)]
        else:
            runs = [self.bench(model, "--prompt", work.prompt, "--generate", 0)]
            runs += [self.bench(model, "--prompt", 0, "--depth", work.prompt, *decode)]
        return {
            "prefill": json.loads(runs[0].output)["prefill_tokens_per_second"] or 0,
            "decode": json.loads(runs[-1].output)["decode_tokens_per_second"] or 0,
            "memory": max(each.peak_bytes for each in runs),
        }

    def start(self, model: Path) -> float:
        command = [self.program, "run", model, "--raw", "a", "--max-tokens", 1, *self.flags]
        return run(command).seconds

    def read_ceiling(self, model: Path) -> float:
        """The tokens a second of a decode that only had to read the weights and the state."""
        flags = ["--prompt", 0, "--generate", 64, "--profile", "--no-projection"]
        output = self.bench(model, *flags).output
        profile = json.loads(output)["profile"]
        return float(64 * profile["ceilings"]["bytes"] / profile["decode"]["total"]["bytes"])


@dataclass(frozen=True)
class Peer:
    folder: Path  # with llama-bench and llama-batched-bench
    threads: int
    name: str

    @property
    def is_ik(self) -> bool:
        return self.name.startswith("ik")

    def bench(self, model: Path, *flags: object) -> Finished:
        common = ["-m", model, "-t", self.threads, "-fa", 1, "-r", 1, "-o", "json"]
        return run([self.folder / "llama-bench", *common, *flags])

    def measure(self, model: Path, work: Work) -> Figures:
        if work.follows or work.sequences > 1 or work.generate == 0:
            return self.measure_batched(model, work)
        # llama.cpp would warm up with the whole prompt. A short one does, as in ik_llama.cpp.
        own = ["-rtr", 1] if self.is_ik else ["--no-warmup", "-p", 32]
        finished = self.bench(model, *own, "-p", work.prompt, "-n", work.generate)
        rows = json.loads(finished.output[finished.output.index("[") :])
        figures = {"prefill" if row["n_prompt"] else "decode": row["avg_ts"] for row in rows}
        return figures | {"memory": finished.peak_bytes}

    def measure_batched(self, model: Path, work: Work) -> Figures:
        prompt = max(work.prompt, 1)
        context = work.sequences * max(prompt + work.generate, 256)
        sizes = ["-npp", prompt, "-ntg", work.generate, "-npl", work.sequences, "-c", context]
        best = ["-fa", "on", "-t", self.threads, "-tb", self.threads] + ["-rtr"] * self.is_ik
        program = self.folder.absolute() / "llama-batched-bench"
        with tempfile.TemporaryDirectory() as folder:  # for the llama.log that it leaves
            finished = run([program, "-m", model.absolute(), *sizes, *best], True, folder)
        row = re.findall(rf"^\| +{prompt} \|.*", finished.output, re.MULTILINE)[-1].split("|")
        return {"prefill": float(row[6]), "decode": float(row[8]), "memory": finished.peak_bytes}

    def start(self, model: Path) -> float:
        """Repacking and warming up only delay the first token, so they are left off."""
        flags = ["-w", 0] if self.is_ik else ["--no-warmup"]
        return self.bench(model, "-p", 1, "-n", 0, *flags).seconds
