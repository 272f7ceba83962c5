"""Converts between Python's values and the arguments and results of typed native functions.

docs/internals/encoding.md has the grammar of signatures and the bytes of each type.
"""

import operator
import re
import struct
import sys
from collections.abc import Mapping, Sequence
from typing import Any

_SIZE = struct.Struct("Q")

# Each number's code in the struct module, if it has one, and its NumPy type.
_NUMBERS = {
    "bool": ("?", "?"),
    "byte": ("B", "u1"),
    **{f"i{8 << i}": (code, f"i{1 << i}") for i, code in enumerate("bhiq")},
    **{f"u{8 << i}": (code, f"u{1 << i}") for i, code in enumerate("BHIQ")},
    **{f"f{16 << i}": (code, f"f{2 << i}") for i, code in enumerate("efd")},
    "f128": ("", "f16"),
    **{f"c{64 << i}": ("", f"c{8 << i}") for i in range(3)},
}


class Type:
    """`encode` raises TypeError, ValueError or OverflowError for a value that does not fit."""

    size = 0  # Of every encoding, or 0 if that varies.

    def encode(self, value: Any) -> Any:
        """Returns an object whose buffer is one row of bytes."""
        raise NotImplementedError

    def decode(self, data: memoryview) -> Any:
        raise NotImplementedError


def _join(types: Sequence[Type], values: Any) -> bytes:
    pieces = []
    for kind, value in zip(types, values, strict=True):
        piece = kind.encode(value)
        pieces += [piece] if kind.size else [_SIZE.pack(len(piece)), piece]
    return b"".join(pieces)


class _Reader:
    def __init__(self, data: memoryview) -> None:
        self.rest = data

    def _take(self, size: int) -> memoryview:
        if size > len(self.rest):
            raise ValueError("it is cut off")
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken

    def next(self, kind: Type) -> Any:
        return kind.decode(self._take(kind.size or _SIZE.unpack(self._take(_SIZE.size))[0]))

    def all_of(self, kinds: Sequence[Type]) -> list[Any]:
        values = [self.next(kind) for kind in kinds]
        if self.rest:
            raise ValueError("it has bytes left over")
        return values


class _Number(Type):
    def __init__(self, name: str) -> None:
        self.name = name
        self.code, self.dtype = _NUMBERS[name]
        self.size = int(self.dtype[1:] or 1)

    def encode(self, value: Any) -> Any:
        if not self.code:
            return self.encode_many([value])
        try:
            return struct.pack(self.code, value)
        except struct.error as error:
            raise TypeError(f"{value!r:.60} is no {self.name}: {error}") from None

    def decode(self, data: memoryview) -> Any:
        return struct.unpack(self.code, data)[0] if self.code else self.decode_many(data).item()

    def encode_many(self, values: Any) -> Any:
        import numpy

        if isinstance(values, bytes | bytearray) and self.size == 1:
            return values
        array = numpy.asarray(values)
        if array.ndim == 0:
            raise TypeError(f"{values!r:.60} is no sequence")
        if array.dtype != self.dtype and array.size != 0:
            wanted = numpy.dtype(self.dtype)
            if wanted.kind in "iu" and not isinstance(values, numpy.ndarray):
                array = numpy.array([operator.index(one) for one in numpy.asarray(values, object).flat], wanted)
            elif wanted.kind in "iu" and array.dtype.kind in "iu":
                if array.min() < numpy.iinfo(wanted).min or array.max() > numpy.iinfo(wanted).max:
                    raise OverflowError(f"some of the values are out of range for {self.name}")
            elif not numpy.can_cast(array.dtype, wanted, "same_kind"):
                raise TypeError(f"values of {array.dtype} are no {self.name}")
        return numpy.ascontiguousarray(array, self.dtype).reshape(-1).view("u1").data

    def decode_many(self, data: memoryview) -> Any:
        import numpy

        return bytes(data) if self.name == "byte" else numpy.frombuffer(data, self.dtype)


class _WideInteger(Type):
    size = 16

    def __init__(self, *, signed: bool) -> None:
        self._signed = signed

    def encode(self, value: Any) -> Any:
        return operator.index(value).to_bytes(self.size, sys.byteorder, signed=self._signed)

    def decode(self, data: memoryview) -> Any:
        return int.from_bytes(data, sys.byteorder, signed=self._signed)


class _Text(Type):
    def __init__(self, size: int = 0) -> None:
        self.size = size

    def encode(self, value: Any) -> Any:
        if not isinstance(value, str | bytes | bytearray):
            raise TypeError(f"{value!r:.60} is no string")
        data = value.encode(errors="surrogateescape") if isinstance(value, str) else value
        if self.size and len(data) != self.size:
            raise ValueError(f"{value!r:.60} does not have {self.size} bytes")
        return data

    def decode(self, data: memoryview) -> Any:
        return str(data, errors="surrogateescape")


class _Struct(Type):
    """A signature does not list a struct's members, so it travels as bytes."""

    def __init__(self, name: str, size: int) -> None:
        self._name = name
        self.size = size

    def encode(self, value: Any) -> Any:
        try:
            data = memoryview(value).tobytes()
        except TypeError:
            raise TypeError(
                f"{value!r:.60} is no struct {self._name}: pass a ctypes.Structure, a NumPy record or bytes"
            ) from None
        if len(data) != self.size:
            raise ValueError(f"struct {self._name} has {self.size} bytes, not {len(data)}")
        return data

    def decode(self, data: memoryview) -> Any:
        return bytes(data)


class _List(Type):
    """A vector or a span, or with a `count` an array."""

    def __init__(self, element: Type, count: int | None = None) -> None:
        self._element = element
        self._count = count
        self.size = element.size * (count or 0)

    def encode(self, value: Any) -> Any:
        if isinstance(self._element, _Number):
            data = self._element.encode_many(value)
            count = len(data) // self._element.size
        elif isinstance(value, str):
            raise TypeError(f"{value!r:.60} is a string, and no list")
        elif isinstance(self._element, _Struct) and getattr(value, "itemsize", 0) == self._element.size:
            data = memoryview(value).tobytes()
            count = len(data) // self._element.size
        else:
            values = list(value)
            count = len(values)
            data = _join([self._element] * count, values)
        if self._count not in (None, count):
            raise ValueError(f"an array of {self._count} was given {count} values")
        return data

    def decode(self, data: memoryview) -> Any:
        if isinstance(self._element, _Number):
            return self._element.decode_many(data)
        reader = _Reader(data)
        values = []
        while reader.rest:
            values.append(reader.next(self._element))
        return values


class _Tuple(Type):
    def __init__(self, members: list[Type]) -> None:
        self._members = members
        sizes = [member.size for member in members]
        self.size = sum(sizes) if all(sizes) else 0

    def encode(self, value: Any) -> Any:
        values = tuple(value)
        if len(values) != len(self._members):
            raise ValueError(f"a tuple of {len(self._members)} was given {len(values)} values")
        return _join(self._members, values)

    def decode(self, data: memoryview) -> Any:
        return tuple(_Reader(data).all_of(self._members))


class _Optional(Type):
    def __init__(self, content: Type) -> None:
        self._content = [content]

    def encode(self, value: Any) -> Any:
        return b"" if value is None else _join(self._content, [value])

    def decode(self, data: memoryview) -> Any:
        return _Reader(data).all_of(self._content)[0] if data else None


def _hashable(key: Any) -> Any:
    is_sequence = isinstance(key, list | tuple) or getattr(key, "ndim", 0) > 0
    return tuple(map(_hashable, key)) if is_sequence else key


class _Map(Type):
    def __init__(self, key: Type, mapped: Type) -> None:
        self._entry = [key, mapped]

    def encode(self, value: Any) -> Any:
        if not isinstance(value, Mapping):
            raise TypeError(f"{value!r:.60} is no mapping")
        return b"".join(_join(self._entry, entry) for entry in value.items())

    def decode(self, data: memoryview) -> Any:
        reader = _Reader(data)
        entries = {}
        while reader.rest:
            key = _hashable(reader.next(self._entry[0]))
            entries[key] = reader.next(self._entry[1])
        return entries


class _Void(Type):
    def decode(self, data: memoryview) -> Any:
        return None


# A word, and what is between the angle brackets that follow it.
_Term = tuple[str, list["_Term"]]


def _parse_terms(tokens: list[str]) -> list[_Term]:
    """Takes terms off the end of `tokens`, up to a closing bracket."""
    terms: list[_Term] = []
    while (token := tokens.pop()) != ">":
        if token == "<":
            terms[-1][1].extend(_parse_terms(tokens))
        elif token != ",":
            terms.append((token, []))
    return terms


def _type_of(term: _Term) -> Type:
    match term:
        case name, [] if name in _NUMBERS:
            return _Number(name)
        case "i128" | "u128" as name, []:
            return _WideInteger(signed=name == "i128")
        case "str" | "char" as name, []:
            return _Text(size=int(name == "char"))
        case "void", []:
            return _Void()
        case "struct", [(name, _), (size, _), _]:
            return _Struct(name, int(size))
        case "enum" | "custom", [_, content]:
            return _type_of(content)
        case "list", [element]:
            return _List(_type_of(element))
        case "array", [element, (count, _)]:
            return _List(_type_of(element), int(count))
        case "tuple", members:
            return _Tuple([_type_of(member) for member in members])
        case "optional", [content]:
            return _Optional(_type_of(content))
        case "map", [key, mapped]:
            return _Map(_type_of(key), _type_of(mapped))
    raise ValueError(f"Python knows no type {term[0]}")


def _parse_types(text: str) -> list[Type]:
    return [_type_of(term) for term in _parse_terms(re.findall("[<>,]|[^<>,]+", text + ">")[::-1])]


class Signature:
    """Raises ValueError for a text that it cannot read."""

    def __init__(self, text: str) -> None:
        try:
            parameters, result = text.removeprefix("(").split(")->")
            self.parameters = _parse_types(parameters)
            (self.result,) = _parse_types(result)
        except (IndexError, ValueError) as error:
            raise ValueError(f"cannot read the signature {text}: {error}") from None

    def encode(self, arguments: Sequence[Any]) -> list[Any]:
        """Raises TypeError for arguments that do not fit."""
        if len(arguments) != len(self.parameters):
            raise TypeError(f"it takes {len(self.parameters)} arguments, and was given {len(arguments)}")
        encoded: list[Any] = []
        try:
            for kind, argument in zip(self.parameters, arguments):  # noqa: B905
                encoded.append(kind.encode(argument))
        except (TypeError, ValueError, OverflowError) as error:
            raise TypeError(f"in argument {len(encoded) + 1}, {error}") from None
        return encoded

    def decode(self, data: Any) -> Any:
        """Raises ValueError for bytes that are no result."""
        if self.result.size not in (0, len(data)):
            raise ValueError(f"it has {len(data)} bytes, and not {self.result.size}")
        return self.result.decode(memoryview(data))
