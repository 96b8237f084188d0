"""Runs language models on CPUs, with the same bits on every path."""

import importlib.metadata

from lockstep._answering import ChatOptions, GenerateOptions
from lockstep._arguments import EncoderFlags, EngineFlags, Sampling
from lockstep._attention import attention
from lockstep._encoder import Encoder, Ranked
from lockstep._generation import Completion, Session, Stream, ToolCall
from lockstep._images import Picture, PromptImage
from lockstep._model import Model
from lockstep._receipts import Verdict, receipt_settings
from lockstep._scoring import ForwardOutput, Sequence
from lockstep.errors import (
    AccessDeniedError,
    ArgumentTypeError,
    CorruptError,
    Error,
    InvalidArgumentError,
    LimitError,
    NetworkError,
    NotFoundError,
    NumericError,
    ResourceError,
    UnpinnedDateWarning,
    UnsupportedError,
)

__version__ = importlib.metadata.version("lockstep-llm")
__all__ = [
    "AccessDeniedError",
    "ArgumentTypeError",
    "ChatOptions",
    "Completion",
    "CorruptError",
    "Encoder",
    "EncoderFlags",
    "EngineFlags",
    "Error",
    "ForwardOutput",
    "GenerateOptions",
    "InvalidArgumentError",
    "LimitError",
    "Model",
    "NetworkError",
    "NotFoundError",
    "NumericError",
    "Picture",
    "PromptImage",
    "Ranked",
    "ResourceError",
    "Sampling",
    "Sequence",
    "Session",
    "Stream",
    "ToolCall",
    "UnpinnedDateWarning",
    "UnsupportedError",
    "Verdict",
    "attention",
    "receipt_settings",
]
