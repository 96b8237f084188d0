"""Pictures in the forms that Python programs hold them, as arguments and in messages."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol
from urllib.parse import unquote, urlsplit

import numpy as np

from lockstep import _core
from lockstep._arguments import path_of, text_of, whole_number
from lockstep.errors import (
    ArgumentTypeError,
    Error,
    InvalidArgumentError,
    LimitError,
    UnsupportedError,
)

MAX_IMAGES = 256
PART_TYPES = ("image", "image_url", "input_image")
SOURCE_KEYS = ("image", "image_url", "url", "path", "base64")
BASE64_STARTS = ("/9j/", "iVBORw", "UklGR")  # of JPEG, PNG and WebP


class PillowLike(Protocol):
    @property
    def __array_interface__(self) -> Any: ...


class TensorLike(Protocol):
    def __array__(self) -> Any: ...


Picture = str | os.PathLike[str] | bytes | bytearray | memoryview | PillowLike | TensorLike


@dataclass(frozen=True, eq=False)
class PromptImage:
    """A picture with a cap on its tokens, or with its place in a prompt's token ids."""

    picture: Picture | _core.Image
    max_tokens: int | None = None  # it counts only if it is below the model's `image_tokens`
    starts: Sequence[int] = ()  # of each tile; by default, the next runs of placeholder tokens


Images = Picture | PromptImage | Sequence[Picture | PromptImage]


def image_of_array(value: object) -> _core.Image:
    array = np.asarray(value)
    shape = array.shape
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim == 3 and array.shape[2] not in (1, 3, 4):
        array = array.transpose(1, 2, 0)  # PyTorch puts the channels first
    if array.ndim != 3 or array.shape[2] not in (1, 3, 4):
        raise InvalidArgumentError(
            f"expected [height, width] with 1, 3 or 4 channels, but the shape is {shape}"
        )
    if array.dtype.kind == "u" and array.itemsize == 2:
        array = (array >> 8).astype(np.uint8)
    if array.dtype != np.uint8:
        raise InvalidArgumentError(
            f"expected pixels of uint8 or uint16, but they are {array.dtype}, whose range is "
            "unknown; scale them to 0 to 255 and convert them"
        )
    if array.shape[2] == 4:
        # Over white, with the roundings that a file with alpha gets.
        alpha = array[..., 3:].astype(np.uint16)
        array = ((array[..., :3] * alpha + 255 * (255 - alpha) + 127) // 255).astype(np.uint8)
    rgb = np.broadcast_to(array, (*array.shape[:2], 3))
    return _core.Image.of_pixels(np.ascontiguousarray(rgb))


def image_of_pillow(picture: Any) -> _core.Image:
    """Gives the pixels that the picture's file would."""
    from PIL import ImageOps

    upright = ImageOps.exif_transpose(picture)
    if upright.mode.startswith(("I", "F")):
        return image_of_array(upright)  # Pillow's conversion would clip these
    has_alpha = upright.mode.endswith(("A", "a")) or "transparency" in upright.info
    return image_of_array(upright.convert("RGBA" if has_alpha else "RGB"))


def image_of_text(text: str) -> _core.Image:
    scheme = text.partition(":")[0].lower()
    if scheme == "data" or (text.startswith(BASE64_STARTS) and not os.path.exists(text)):
        return _core.Image.of_base64(text_of("the picture", text))
    if scheme == "file" and urlsplit(text).netloc in ("", "localhost"):
        return _core.Image.of_path(path_of(unquote(urlsplit(text).path)))
    if text.startswith("://", len(scheme)) and "/" not in scheme:
        raise UnsupportedError(f"no URL is fetched; download {text[:200]!r}, and give its bytes")
    return _core.Image.of_path(path_of(text))


def image_of(name: str, value: object) -> _core.Image:
    """`name` says which picture it is, in an error."""
    pillow = sys.modules.get("PIL.Image")  # which is not imported for programs that do not use it
    try:
        if isinstance(value, _core.Image):
            return value
        if isinstance(value, str):
            return image_of_text(value)
        if isinstance(value, os.PathLike):
            return _core.Image.of_path(path_of(value))
        if isinstance(value, bytes | bytearray | memoryview):
            return _core.Image.of_bytes(bytes(value))
        if pillow is not None and isinstance(value, pillow.Image):
            return image_of_pillow(value)
        if hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
            return image_of_array(value)
    except Error as error:
        raise type(error)(f"{name}: {error}") from None
    raise ArgumentTypeError(
        f"{name} should be a path, bytes, a PIL image or an array, but is {type(value).__name__}"
    )


def list_of(images: object) -> list[Any]:
    if images is None:
        return []
    listed = list(images) if isinstance(images, list | tuple) else [images]
    if len(listed) > MAX_IMAGES:
        raise LimitError(f"there are {len(listed)} images; the limit is {MAX_IMAGES}")
    return listed


def for_each_prompt(images: object, count: int) -> list[Any]:
    """A batch's `images` has a picture, a list of them or None for each of its prompts."""
    if images is None:
        return [None] * count
    if not isinstance(images, list | tuple) or len(images) != count:
        raise InvalidArgumentError(
            f"images should be a list with the pictures of each of the {count} prompts"
        )
    return list(images)


def placed_images(images: object) -> list[_core.PromptImage]:
    placed = []
    for index, each in enumerate(list_of(images)):
        given = each if isinstance(each, PromptImage) else PromptImage(each)
        cap = given.max_tokens
        placed.append(
            _core.PromptImage(
                image_of(f"images[{index}]", given.picture),
                None if cap is None else whole_number("max_tokens", cap, sys.maxsize),
                [whole_number("a start", start, sys.maxsize) for start in given.starts],
            )
        )
    return placed


def prompt_images(placed: list[_core.PromptImage]) -> list[PromptImage]:
    return [PromptImage(each.image(), each.max_tokens(), tuple(each.starts())) for each in placed]


def is_image_part(part: object) -> bool:
    return isinstance(part, Mapping) and part.get("type") in PART_TYPES


def source_in(part: Mapping[str, Any]) -> Any:
    """None for a part that only marks a picture's place."""
    source = next((part[key] for key in SOURCE_KEYS if part.get(key) is not None), None)
    return source.get("url") if isinstance(source, Mapping) else source


def parts_in(message: object) -> Sequence[Any]:
    content = message.get("content") if isinstance(message, Mapping) else None
    return content if isinstance(content, list | tuple) else ()


def image_parts(messages: Sequence[Any]) -> list[Any]:
    return [part for message in messages for part in parts_in(message) if is_image_part(part)]


def with_places_for(count: int, messages: Sequence[Any]) -> list[Any]:
    """Puts so many parts without a picture before the text of the user's last message."""
    listed = list(messages)
    for index, message in reversed(list(enumerate(listed))):
        if isinstance(message, Mapping) and message.get("role") == "user":
            content = message.get("content")
            text = [{"type": "text", "text": content}] if content else []
            parts = [*[{"type": "image"}] * count, *(parts_in(message) or text)]
            listed[index] = {**message, "content": parts}
            return listed
    raise InvalidArgumentError("images need a message of the user's to go in")


def data_url_part(name: str, part: Mapping[str, Any], source: object) -> dict[str, Any]:
    if isinstance(source, PromptImage):
        if source.max_tokens is not None:
            raise InvalidArgumentError(f"{name}: a message caps a picture with 'detail': 'low'")
        source = source.picture
    # The engine remembers what it has decoded, so a data URL is left to it.
    is_ready = isinstance(source, str) and source.startswith("data:")
    inner = part.get("image_url")
    detail = (inner.get("detail") if isinstance(inner, Mapping) else None) or part.get("detail")
    fields = {"url": source if is_ready else image_of(name, source).data_url()}
    return {"type": "image_url", "image_url": fields | ({"detail": detail} if detail else {})}


def with_data_urls(messages: Any, images: object = None) -> Any:
    """The messages with every picture in OpenAI's form. The caller's are not changed.

    `images` fill the parts that have no picture of their own, in order. If there are no such parts,
    they go before the text of the user's last message.
    """
    if not isinstance(messages, list | tuple):
        return messages  # the engine says what is wrong with them
    given = list_of(images)
    places = sum(source_in(part) is None for part in image_parts(messages))
    if given and places == 0:
        messages, places = with_places_for(len(given), messages), len(given)
    if places != len(given):
        raise InvalidArgumentError(
            f"{places} image parts of the messages have no picture, but images has {len(given)}"
        )
    list_of(image_parts(messages))  # raises for too many, before any is decoded
    unplaced = enumerate(given)

    def converted(name: str, part: Any) -> Any:
        if not is_image_part(part):
            return part
        source = source_in(part)
        if source is None:
            index, source = next(unplaced)
            name = f"images[{index}]"
        return data_url_part(name, part, source)

    listed = list(messages)
    for number, message in enumerate(listed):
        if image_parts([message]):
            parts = [
                converted(f"messages[{number}]['content'][{index}]", part)
                for index, part in enumerate(parts_in(message))
            ]
            listed[number] = {**message, "content": parts}
    return listed


def with_session_images(messages: Any, images: object) -> Any:
    """The messages with all of a session's pictures, since a chat goes on from its messages."""
    given = list_of(images)
    if not given or not messages or not isinstance(messages, list | tuple):
        return with_data_urls(messages)
    parts = image_parts(messages)
    if len(parts) != len(given):
        raise InvalidArgumentError(
            f"the session has {len(given)} images, but its messages have {len(parts)} image parts; "
            "put {'type': 'image'} in the content wherever a picture was shown"
        )
    missing = [each for each, part in zip(given, parts, strict=True) if source_in(part) is None]
    return with_data_urls(
        messages, [each.picture if isinstance(each, PromptImage) else each for each in missing]
    )
