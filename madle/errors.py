"""The one exception that a user is meant to read."""


class MadleError(Exception):
    """A mistake in what the user gave us. The message names the cause and the cure.

    `code` is what a WebSocket client sees in the `error` message.
    """

    def __init__(self, message: str, code: str = "bad_input") -> None:
        super().__init__(message, code)
        self.message = message
        self.code = code

    def __str__(self) -> str:
        return self.message
