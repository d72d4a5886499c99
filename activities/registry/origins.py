"""Where something was defined, which tells a second definition of a name from the same one run again."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import CodeType, FrameType
from typing import Any, Self


@dataclass(frozen=True)
class Origin:
    module: str
    qualified_name: str
    file: str | None = None
    line: int | None = None
    within: CodeType | None = None
    """For a definition without a name of its own, the code object of the statement that made it."""

    @classmethod
    def of_function(cls, function: Callable[..., Any]) -> Self:
        inner: Any = inspect.unwrap(function)
        while isinstance(inner, partial):
            inner = inspect.unwrap(inner.func)
        named = inner if hasattr(inner, "__qualname__") else type(inner)
        module, name = getattr(named, "__module__", None) or "", named.__qualname__
        if (code := getattr(inner, "__code__", None)) is None:
            return cls(module, name)
        # All the lambdas of a module have one name.
        name += f"@{code.co_firstlineno}" if code.co_name == "<lambda>" else ""
        return cls(module, name, code.co_filename, code.co_firstlineno)

    @classmethod
    def of_statement(cls, frame: FrameType) -> Self:
        code = frame.f_code
        return cls(frame.f_globals.get("__name__", ""), code.co_qualname, code.co_filename, frame.f_lineno, code)

    def is_repeated_by(self, other: "Origin") -> bool:
        """Whether `other` is the same definition, run again.

        A reloaded module and a notebook's cell keep their module, and a script that is imported keeps its file.
        """
        if self.within and self.within is other.within:
            return self.line == other.line
        same_file = self.file is not None and self.file == other.file and not self.file.startswith("<")
        return self.qualified_name == other.qualified_name and (self.module == other.module or same_file)

    @property
    def is_built_in(self) -> bool:
        return self.module.startswith("sealflow.activities.")

    def __str__(self) -> str:
        name = self.module if self.within else f"{self.module}.{self.qualified_name}"
        return f"{name} ({self.file}, line {self.line})" if self.file else name
