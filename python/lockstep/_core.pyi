from typing import Any, final, overload

import numpy as np
from numpy.typing import NDArray

@final
class Request:
    @staticmethod
    def of_tokens(ids: list[int], schema: str, /) -> Request: ...

@final
class Answer:
    def read(self) -> tuple[list[tuple[int, str, str]], bool]: ...
    def cancel(self) -> None: ...
    def summary(self) -> dict[str, Any]: ...

@final
class TokenSequence:
    @overload
    def __init__(self) -> None: ...
    @overload
    def __init__(self, other: TokenSequence, /) -> None: ...
    def cells(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]: ...
    def rewind(self, cells: int, /) -> None: ...

@final
class Engine:
    @staticmethod
    def load(name: bytes, settings: list[tuple[str, str]], /) -> Engine: ...
    def limits(self) -> tuple[int, int]: ...
    def fingerprint(self) -> str: ...
    def tokenize(self, text: str, adds_special: bool, /) -> list[int]: ...
    def detokenize(self, ids: list[int], /) -> str: ...
    def chat_request(
        self, messages: str, tools: str, variables: str, schema: str, tool_choice: int, /
    ) -> Request: ...
    def submit(
        self, requests: list[Request], settings: list[tuple[str, str]], /
    ) -> list[Answer]: ...
    def forward(
        self,
        sequence: TokenSequence | None,
        ids: NDArray[np.int64],
        mask: NDArray[np.int64],
        labels: NDArray[np.int64],
        logits_to_keep: int,
        top: int,
        /,
    ) -> dict[str, Any]: ...

def attention(
    query: NDArray[np.float32],
    key: NDArray[np.float32],
    value: NDArray[np.float32],
    indices: NDArray[np.int64] | None,
    mask: NDArray[np.uint8] | None,
    first_position: int | None,
    window: int,
    scale: float | None,
    settings: list[tuple[str, str]],
    /,
) -> NDArray[np.float32]: ...
