"""What Lockstep raises. Each is also the built-in exception that a caller would expect."""


class Error(Exception):
    """The base of all of Lockstep's errors."""


class InvalidArgumentError(Error, ValueError):
    """A setting, an array, a token id or a message that cannot be used."""


class ArgumentTypeError(InvalidArgumentError, TypeError):
    """An argument of the wrong type."""


class NotFoundError(Error, FileNotFoundError):
    """A missing file, or an unknown hub id."""


class CorruptError(Error, ValueError):
    """A truncated, malformed or inconsistent file."""


class UnsupportedError(Error, NotImplementedError):
    """A valid architecture, type or feature that Lockstep does not run."""


class LimitError(Error, ValueError):
    """Beyond a stated limit, such as the context length."""


class AccessDeniedError(Error, PermissionError):
    """A gated model, or a file without permission."""


class NetworkError(Error, ConnectionError):
    """The hub cannot be reached, or answers nonsense."""


class ResourceError(Error, OSError):
    """A full disk, no memory, or another refusal by the system."""


class NumericError(Error, ArithmeticError):
    """Logits that are not finite, or a kernel that disagrees with its definition."""


class UnpinnedDateWarning(UserWarning):
    """A chat template has printed today's date into a prompt, and no `date` was given."""


# By the command's exit codes.
BY_STATUS: dict[int, type[Error]] = {
    2: InvalidArgumentError,
    3: NotFoundError,
    4: CorruptError,
    5: UnsupportedError,
    6: LimitError,
    7: AccessDeniedError,
    8: NetworkError,
    9: ResourceError,
    10: NumericError,
}
