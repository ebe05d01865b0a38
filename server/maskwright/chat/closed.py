"""Which values of a document the token limit cut short or filled in."""

import json
import re
from dataclasses import dataclass

from maskwright_grammars.pointers import pointer_of

_LEXEME = re.compile(r'"(?:[^"\\]|\\.)*"|[\[\]{}]|[^\s,:\[\]{}"]+')


@dataclass(slots=True)
class _Container:
    pointer: str
    start: int
    items: int | None  # None for an object.
    listed: int  # How many pointers there were when it opened.
    key: str | None = None


def closed_values(document: str, written: int) -> list[str]:
    """The JSON pointers of the values that do not end within the first `written` characters, which the model chose.

    A value that was filled in is listed without its members, and an object only if none of its members is.
    """
    pointers: list[str] = []
    stack: list[_Container] = []
    for lexeme in _LEXEME.finditer(document):
        text, parent = lexeme[0], stack[-1] if stack else None
        if text in ("]", "}"):
            closed = stack.pop()
            if closed.start >= written:
                pointers[closed.listed :] = [closed.pointer]
            elif lexeme.end() > written and (text == "]" or len(pointers) == closed.listed):
                pointers.insert(closed.listed, closed.pointer)
            continue
        pointer = ""
        if parent and parent.items is not None:
            pointer, parent.items = f"{parent.pointer}/{parent.items}", parent.items + 1
        elif parent and parent.key is None:
            parent.key = json.loads(text)
            continue
        elif parent:
            pointer, parent.key = parent.pointer + pointer_of(parent.key), None
        if text in ("[", "{"):
            stack.append(_Container(pointer, lexeme.start(), 0 if text == "[" else None, len(pointers)))
        elif lexeme.end() + text[-1].isdigit() > written:  # Only what follows a number shows that it has ended.
            pointers.append(pointer)
    return pointers
