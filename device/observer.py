"""How the functions of this stage keep a person informed."""


class Observer:
    """Hears nothing and agrees to nothing. Override what you want to show or ask."""

    def note(self, message: str) -> None:
        """Something worth keeping on the screen."""

    def progress(self, task: str, fraction: float | None = None) -> None:
        """What is going on now, and how much of it is done if that is known."""

    def confirm(self, question: str) -> bool:
        return False


NOBODY = Observer()
