"""The errors that users are meant to read."""


class EsptgptError(Exception):
    """Something the user can put right: what went wrong, and what to do next."""

    def __init__(self, cause: str, next_step: str) -> None:
        super().__init__(cause, next_step)
        self.cause = cause
        self.next_step = next_step

    def __str__(self) -> str:
        return f"{self.cause} {self.next_step}"
