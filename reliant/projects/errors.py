"""Refusals that services raise. The API, the dashboard and commands each show them their way."""


class Refusal(Exception):
    """`error` is a short label; `message` says what was wrong and what to do about it."""

    status = 400
    error = "Bad Request"

    def __init__(
        self,
        message: str,
        *,
        error: str | None = None,
        status: int | None = None,
        retry_after: int | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.error = error or self.error
        self.status = status or self.status
        self.retry_after = retry_after


class Invalid(Refusal):
    error = "Validation Error"

    def __init__(self, field: str, problem: str, *, error: str | None = None) -> None:
        super().__init__(f"{field}: {problem}", error=error)
        self.field = field
        self.problem = problem


class NotFound(Refusal):
    status = 404

    def __init__(self, thing: str) -> None:
        super().__init__(f"This project has no such {thing.lower()}.", error=f"{thing} not found")


class Conflict(Refusal):
    status = 409
    error = "Conflict"
