"""Protobuf text without a schema, since every fork of Caffe adds fields of its own."""

from __future__ import annotations

from typing import Any

from google.protobuf import text_format

from rfgraph import limits
from rfgraph.errors import RFGraphError

_CLOSERS = {"{": "}", "<": ">"}
_TRUTHS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


class Block:
    """A message. Every field is a list, of blocks or of scalars as they were written."""

    __slots__ = ("fields", "order")

    def __init__(self) -> None:
        self.fields: dict[str, list[Any]] = {}
        self.order: list[tuple[str, Block]] = []  # the inner blocks, as in the file

    def __contains__(self, name: str) -> bool:
        return name in self.fields

    def blocks(self, name: str) -> list[Block]:
        return self._all(name, Block)

    def block(self, name: str) -> Block:
        """Several of one name are merged, as protobuf does."""
        found = self.blocks(name)
        if len(found) == 1:
            return found[0]
        merged = Block()
        for each in found:
            for field, values in each.fields.items():
                merged.fields.setdefault(field, []).extend(values)
        return merged

    def words(self, name: str) -> list[str]:
        return self._all(name, str)

    def word(self, name: str, default: str = "") -> str:
        found = self.words(name)
        if len(set(found)) > 1:
            raise RFGraphError(f"'{name}' is given twice, as {found[0]} and as {found[-1]}")
        return found[0] if found else default

    def ints(self, name: str) -> list[int]:
        return [_whole(name, word) for word in self.words(name)]

    def int(self, name: str, default: int | None = None) -> int:
        if name in self.fields:
            return _whole(name, self.word(name))
        if default is None:
            raise RFGraphError(f"'{name}' is missing")
        return default

    def flag(self, name: str, default: bool) -> bool:
        word = self.word(name, str(default)).lower()
        if word not in _TRUTHS:
            raise RFGraphError(f"'{name}' is {word}, but should be true or false")
        return _TRUTHS[word]

    def _all(self, name: str, kind: type) -> list[Any]:
        found = self.fields.get(name, [])
        for value in found:
            if not isinstance(value, kind):
                raise RFGraphError(f"'{name}' should be {'a block in braces' if kind is Block else 'a plain value'}")
        return found


def _whole(name: str, word: str) -> int:
    try:
        number: int = text_format.ParseInteger(word.removesuffix(".0"), is_signed=True, is_long=True)  # type: ignore[no-untyped-call]
    except ValueError:
        raise RFGraphError(f"'{name}' is {word[:40]}, but should be a whole number") from None
    return number


def parse(text: str) -> Block:
    tokens = text_format.Tokenizer(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"))
    try:
        return _block(tokens, "", 0)
    except text_format.ParseError as error:
        # protobuf's message quotes the whole line, which may be the whole file.
        reason = str(error).rpartition("': ")[2][:200] if "': " in str(error) else str(error).partition(" : ")[2][:200]
        raise SyntaxError(f"line {error.GetLine()}, column {error.GetColumn()}: {reason}") from None


def _block(tokens: Any, closer: str, depth: int) -> Block:
    limits.require(depth, limits.NESTING, "the nesting of its blocks")
    block, advance = Block(), tokens.NextToken
    while (name := tokens.token) != closer:
        if not name.isidentifier():
            wanted = f"a field name or '{closer}'" if closer else "a field name"
            raise tokens.ParseError(f"expected {wanted}, but {_found(name)}")
        advance()
        colon = tokens.token == ":"
        if colon:
            advance()
        values = block.fields.setdefault(name, [])
        if tokens.token == "[":
            advance()
            while not tokens.TryConsume("]"):
                values.append(_value(tokens, block, name, True, depth))
                tokens.TryConsume(",")
        else:
            values.append(_value(tokens, block, name, colon, depth))
        if tokens.token in (",", ";"):
            advance()
    advance()
    return block


def _value(tokens: Any, parent: Block, name: str, colon: bool, depth: int) -> Block | str:
    token: str = tokens.token
    if token in _CLOSERS:
        tokens.NextToken()
        block = _block(tokens, _CLOSERS[token], depth + 1)
        parent.order.append((name, block))
        return block
    if not colon:
        raise tokens.ParseError(f"expected ':' or '{{' after '{name[:40]}', but {_found(token)}")
    if token[:1] in ("'", '"'):
        return _string(tokens)
    if not (token[:1].isalnum() or token[1:2].isalnum() or token[1:2] == "."):
        raise tokens.ParseError(f"expected a value for '{name[:40]}', but {_found(token)}")
    tokens.NextToken()
    return token


def _string(tokens: Any) -> str:
    parts = []
    while (token := tokens.token)[:1] in ("'", '"'):
        if len(token) < 2 or token[0] != token[-1]:
            raise tokens.ParseError("a string has no closing quote")
        try:
            parts.append(_unescaped(token[1:-1]) if "\\" in token else token[1:-1])
        except ValueError:  # a Windows path, typed with single backslashes
            parts.append(token[1:-1])
        tokens.NextToken()
    return "".join(parts)


def _unescaped(text: str) -> str:
    import warnings

    from google.protobuf import text_encoding

    with warnings.catch_warnings(action="ignore"):  # Python warns of escapes that it does not know
        return text_encoding.CUnescape(text).decode(errors="backslashreplace")


def _found(token: str) -> str:
    return f"found '{token[:40]}'" if token else "the file ends; is it truncated, or is a brace missing?"
