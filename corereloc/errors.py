"""The failures that end a command. What goes wrong inside an object is a result instead."""


class CorerelocError(Exception):
    """A failure told in one line: what it is about, the cause and the way out."""

    exit_status = 2

    def __init__(self, subject: str, cause: str, remedy: str = "") -> None:
        super().__init__(subject, cause, remedy)
        self.subject = subject
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        line = f"{self.subject}: {self.cause}"
        return f"{line}; {self.remedy}" if self.remedy else line


class InputError(CorerelocError):
    """A file or argument cannot be used."""


class WrongKindError(InputError):
    """A file is sound but holds something else. A search of a folder skips these."""


class CannotAskError(CorerelocError):
    """The question cannot be asked on this machine: no bcc, no privileges, a lost guest."""

    exit_status = 3


def damaged(subject: str, what: str, detail: str) -> InputError:
    return InputError(subject, f"damaged {what} ({detail})", "copy or build the file again")
