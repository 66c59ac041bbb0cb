"""What Python knows of the kernels: their files, and copies of their structs and constants."""

import struct
from typing import NamedTuple


class Unit(NamedTuple):
    """A .cu file's path below kernels/ without its suffix, and the macros for it."""

    stem: str
    macros: tuple[str, ...] = ()
    checks: str = ""  # Assertions that are compiled after the file.
    given_source: str = ""  # A user's code. It comes last, so its macros reach nothing else.


class Layout:
    """A struct's fields in order, each in the codes of `struct`. Padding is named `_`.

    `checks` is C++ that compiles only if every field has that place and size.
    """

    def __init__(self, name: str, /, **fields: str) -> None:
        self.fields = fields
        self.codes = "".join(fields.values())
        packer = struct.Struct(self.codes)
        self.pack, self.size = packer.pack, packer.size
        self.offsets: dict[str, int] = {}
        facts, before = {f"sizeof({name})": self.size}, ""
        for field, code in fields.items():
            before += code
            if field != "_":
                facts[f"sizeof({name}::{field})"] = size = struct.calcsize(code)
                self.offsets[field] = struct.calcsize(before) - size
                facts[f"offsetof({name}, {field})"] = self.offsets[field]
        self.checks = constants(**facts)

    def words(self, first: str, last: str = "") -> slice:
        """Return where a field, or those from `first` to `last`, lie among words of 64 bits."""
        return slice(self.offsets[first] // 8, self.offsets[last or first] // 8 + 1)

    def times(self, count: int) -> str:
        """Return the `struct` code for an array of these structs, which is passed as bytes."""
        return f"{self.size * count}s"


def constants(**values: int) -> str:
    """Return C++ that compiles only if each name has the same value there."""
    return "".join(
        [f'static_assert({name} == {values[name]}, "as in Python");\n' for name in values]
    )
