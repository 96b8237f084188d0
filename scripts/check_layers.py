"""Checks what each source file includes and calls against the project's layering."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# Each may include only itself, those before it and the public headers.
LAYERS = [
    "base",
    "numerics",
    "backend",
    "formats",
    "media",
    "text",
    "state",
    "layers",
    "models",
    "engine",
    "library",
    "server",
    "audit",
    "cli",
]
# Those whose values can reach logits or a sample.
EXACT_LAYERS = {"numerics", "backend", "media", "state", "layers", "models", "engine", "library"}

INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)')
SIMD_HEADER = re.compile(r"hwy/|\w*intrin\.h|arm_neon\.h")
HEAVY_HEADER = re.compile(r"base/json_value\.h|CLI/")
# The C++ standard headers have no extension. Any other header that is not a known library's is
# taken to be the operating system's, so that a new one cannot slip through.
PORTABLE_HEADER = re.compile(
    r"(?!csignal$)[a-z_]+$|(boost|CLI|curl|fmt|hiredis|hwy|nanobind|nlohmann|openssl|webp)/"
    r"|(stddef|stdint|cuda_runtime|histedit|jerror|jpegint|jpeglib|pcre2|png|utf8proc|xxhash)\.h$"
)
PLATFORM = Path("src/base/platform")
FUNCTIONS = "exp|exp2|expm1|log|log1p|log2|log10|sin|cos|tan|tanh|erf|pow"
LIBRARY_MATHS = re.compile(rf"(\b(std::|__builtin_)({FUNCTIONS})f?|\b({FUNCTIONS})f)\(")


def problems_in(path: Path, line: str) -> Iterator[str]:
    """What is wrong with one line of the file at `path`, which is relative to the root."""
    layer = {"src": path.parts[1], "python": "library"}.get(path.parts[0])
    if layer in EXACT_LAYERS and LIBRARY_MATHS.search(line):
        yield "the C library's maths differs between machines; use numerics/maths.h"
    is_platform = path.is_relative_to(PLATFORM) and (
        path.suffix == ".cpp" or path.name == "win32.h"
    )
    if ".native()" in line and not is_platform:
        yield "a native path is wide on Windows; use .string()"
    include = INCLUDE.match(line)
    if include is None:
        return
    bracket, header = include.groups()
    if HEAVY_HEADER.match(header) and path.suffix == ".h":
        yield f"{header} is too slow to compile for a header"
    elif header == "nlohmann/json.hpp" and path.name != "json_value.h":
        yield "include base/json_value.h instead, whose values are freed without allocating"
    elif bracket == '"':
        allowed = LAYERS[: LAYERS.index(layer) + 1] if layer in LAYERS else []
        is_beside = "/" not in header and path.parts[0] == "python"
        if header.split("/")[0] not in [*allowed, "lockstep"] and not is_beside:
            yield f"{layer or 'a public header'} may not include {header}"
    elif SIMD_HEADER.match(header) and not path.is_relative_to("src/backend/cpu/tuned"):
        yield "SIMD belongs in src/backend/cpu/tuned"
    elif header.startswith("boost/") and not path.is_relative_to("src/server/http"):
        yield "Asio and Beast belong in src/server/http"
    elif header == "cuda_runtime.h" and not path.is_relative_to("src/backend/cuda/module"):
        yield "only the module, in src/backend/cuda/module, may need CUDA"
    elif not (is_platform or PORTABLE_HEADER.match(header) or SIMD_HEADER.match(header)):
        yield f"{header} is the operating system's, and belongs in a .cpp file of {PLATFORM}"


def main() -> int:
    folders = [ROOT / "src", ROOT / "include", ROOT / "python"]
    sources = [
        path for each in folders for end in ("cpp", "cu", "h") for path in each.rglob(f"*.{end}")
    ]
    problems = [
        f"{source.relative_to(ROOT)}:{number}: {problem}"
        for source in sorted(sources)
        for number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), 1)
        for problem in problems_in(source.relative_to(ROOT), line)
    ]
    print("\n".join(problems) or f"{len(sources)} files keep to their layers")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
