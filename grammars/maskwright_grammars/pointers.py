"""JSON pointers (RFC 6901)."""


def pointer_of(*steps: object) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in steps)


def unescaped(step: str) -> str:
    return step.replace("~1", "/").replace("~0", "~")
