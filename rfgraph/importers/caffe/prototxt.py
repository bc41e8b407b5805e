"""Protobuf text without a schema, since every fork of Caffe adds fields of its own."""

from __future__ import annotations

import re
from contextlib import suppress
from itertools import islice
from typing import Any

from rfgraph import limits
from rfgraph.errors import LimitError, RFGraphError
from rfgraph.graph.constant import UnavailableError

# After any space and comments: a word or number, a string, one other character, or the end.
# protobuf's own tokenizer takes as long as all the rest of an analysis.
_TOKEN = re.compile(r"""\s*+(?:\#[^\n\r]*+\s*+)*+([\w.+-]++|"(?:[^"\\\n\r]++|\\.)*+"|'(?:[^'\\\n\r]++|\\.)*+'|.|\Z)""")
_QUOTES = ('"', "'")
_CLOSERS = {"{": "}", "<": ">"}
# What scripts fill in: ${N}, $N, {{N}}, %(N)d, %N% or @N@; and as a whole value, {N}, <N> or %d.
_PLACEHOLDER = re.compile(
    r"\$[{(]?(\w++)|\{\{\s*+([\w.]++)|%\((\w++)\)|[%@]++(\w++)[%@]|:\s*+[{<]++(\w++)[}>]|:\s*+(%[dsf])"
)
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

    def needed_ints(self, name: str) -> list[int]:
        return self.ints(name) or [self.int(name)]

    def sides(self, stem: str, default: int) -> list[int]:
        """For the height and the width: `stem_h` and `stem_w`."""
        return [self.int(f"{stem}_h", default), self.int(f"{stem}_w", default)]

    def shape(self, name: str) -> tuple[int, ...]:
        return tuple(self.block(name).ints("dim"))

    def floats(self, name: str) -> list[float]:
        return [float(word.rstrip("fF")) for word in self.words(name)]

    def plain(self, name: str) -> Any:
        """A field of any kind: a number, a truth, a text, a dict for a block, or a list if there are several."""
        found = [_plain(value) for value in self.fields[name]]
        return found[0] if len(found) == 1 else found

    def int(self, name: str, default: int | None = None) -> int:
        """Without a default the layer needs the field, and is unknown if its fork has no such one."""
        if name in self.fields:
            return _whole(name, self.word(name))
        if default is None:
            raise UnavailableError(f"the field '{name}'")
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


def _plain(value: Block | str) -> Any:
    if isinstance(value, Block):
        return {name: value.plain(name) for name in value.fields}
    with suppress(RFGraphError):
        return _whole("", value)
    with suppress(ValueError):
        return float(value.rstrip("fF"))
    return {"true": True, "false": False}.get(value.lower(), value)


def _whole(name: str, word: str) -> int:
    try:
        return int(word, 8) if re.fullmatch(r"-?0\d+", word) else int(word.removesuffix(".0"), 0)
    except ValueError:
        hint = "; if the file is a template, fill it in first" if word.isidentifier() else ""
        raise RFGraphError(f"'{name}' is {word[:40]}, but should be a whole number{hint}") from None


def parse(text: str) -> Block:
    """Raises SyntaxError, with the line and column in its message."""
    return _Parser(text).block("", 0)


class _Parser:
    def __init__(self, text: str) -> None:
        self._matches = islice(_TOKEN.finditer(text), limits.TOKENS)
        self._advance()

    def _advance(self) -> str:
        match = next(self._matches, None)
        if match is None:
            raise LimitError(f"the number of its words is past rfgraph's limit of {limits.TOKENS:,}")
        self._match, self._token = match, match[1]
        return self._token

    def block(self, closer: str, depth: int) -> Block:
        limits.require(depth, limits.NESTING, "the nesting of its blocks")
        block, advance = Block(), self._advance
        while (name := self._token) != closer:
            if not name.isidentifier():
                raise self._expected(f"a field name or '{closer}'" if closer else "a field name")
            if advance() == ":":
                advance()
            elif self._token not in ("{", "<", "["):
                raise self._expected(f"':' or '{{' after '{name[:40]}'")
            if self._token == "[":  # an empty list leaves the field unset
                advance()
                while self._token != "]":
                    block.fields.setdefault(name, []).append(self._value(block, name, depth))
                    if self._token == ",":
                        advance()
                advance()
            else:
                block.fields.setdefault(name, []).append(self._value(block, name, depth))
            if self._token in (",", ";"):
                advance()
        return block

    def _value(self, parent: Block, name: str, depth: int) -> Block | str:
        token = self._token
        if token in _CLOSERS:
            self._advance()
            block = self.block(_CLOSERS[token], depth + 1)
            parent.order.append((name, block))
            self._advance()
            return block
        if token[:1] in _QUOTES:
            return self._string()
        if token == "-" and self._advance().lstrip(".")[:1].isalnum():  # a sign may stand apart from its number
            token += self._token
        if not (token[:1].isalnum() or token[1:]):
            raise self._expected(f"a value for '{name[:40]}'")
        self._advance()
        return token

    def _string(self) -> str:
        parts = []
        while (token := self._token)[:1] in _QUOTES:
            if len(token) < 2:
                raise self._error("a string has no closing quote")
            parts.append(_unescaped(token[1:-1]) if "\\" in token else token[1:-1])
            self._advance()
        return "".join(parts)

    def _expected(self, wanted: str) -> SyntaxError:
        found = (
            f"found '{self._token[:40]}'" if self._token else "the file ends; is it truncated, or is a brace missing?"
        )
        return self._error(f"expected {wanted}, but {found}")

    def _error(self, reason: str) -> SyntaxError:
        text, at = self._match.string, self._match.start(1)
        lines = re.split(r"\r\n?|\n", text[:at])
        nearby = lines[-1][-80:] + text[at : at + 80].partition("\n")[0]
        for found in _PLACEHOLDER.finditer(nearby):
            if found.start() <= len(lines[-1][-80:]) <= found.end():
                raise RFGraphError(
                    f"this is a template: line {len(lines)} has the placeholder {found[found.lastindex or 0][:40]}; "
                    "fill in every placeholder, or pass a file made from it"
                )
        return SyntaxError(f"line {len(lines)}, column {len(lines[-1]) + 1}: {reason}")


def _unescaped(text: str) -> str:
    import warnings

    from google.protobuf import text_encoding

    with warnings.catch_warnings(action="ignore"):  # Python warns of escapes that it does not know
        try:
            return text_encoding.CUnescape(text).decode(errors="backslashreplace")
        except ValueError:  # a Windows path, typed with single backslashes
            return text
