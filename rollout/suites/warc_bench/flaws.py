def flaw_of(task: object) -> str | None:
    return None
