"""The function that this worker serves: its body, and the codecs of its SQL types."""

from __future__ import annotations

import sys
from types import ModuleType

from nerite_worker.failures import BadValue, Failure, described, raised
from nerite_worker.sql_types import codec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any, Sequence

    from nerite_worker.package import Package
    from nerite_worker.wire import Reader, Writer

#: The body's `__name__`. Pickle finds the body's classes under it in every worker.
_MODULE_NAME = "nerite_function"
#: In a code object's flags.
GENERATOR_FLAG = 0x20
#: Those of a coroutine and of an async generator.
_ASYNC_FLAGS = 0x80 | 0x200


def _as_file(body: str) -> str:
    """Numbers lines from the one after `$$`, and allows a body indented as a whole."""
    first_line, _, rest = body.replace("\r\n", "\n").partition("\n")
    source = f"{first_line}\n{rest}" if first_line.strip() else rest
    code_lines = (line for line in source.split("\n") if line.strip()[:1] not in ("", "#"))
    first = next(code_lines, "")
    indent = first[: len(first) - len(first.lstrip())]
    return ("\n" + source).replace("\n" + indent, "\n")[1:]


class Definition:
    def __init__(self, fields: dict[str, Any]) -> None:
        self.kind: str = fields["kind"]
        self.properties: dict[str, str] = fields["properties"]
        self.symbol: str = fields["symbol"]
        self.arguments = [codec(sql_type) for sql_type in fields["argument_types"]]
        self.result = codec(fields["return_type"])
        self._result_type_name: str = fields["return_type_name"]
        self._source = _as_file(fields["source"])
        self._file_name = f"<function {fields['name']}>"
        self._code: CodeType | None = None
        self.namespace: dict[str, Any] = {}
        self._package: Package | None = None
        if fields["package_folder"] is not None:
            from nerite_worker import package

            self._package = package.Package(fields["package_folder"], self.symbol)

    def run_body(self) -> Any:
        """Runs the code, and returns what the symbol names. Fills in a symbol that was left out."""
        if self._package is None:
            self._run_inline()
            name, place = self.symbol, "the body"
        else:
            name, place = self._package.attribute, self._import(self._package)
        if name in self.namespace:
            return self.namespace[name]
        from nerite_worker import symbols

        if not name:
            self.symbol = symbols.only_candidate(self.namespace, self.kind)
            return self.namespace[self.symbol]
        raise Failure(
            f"symbol '{self.symbol}' not found in {place}, "
            f"which defines {', '.join(symbols.defined(self.namespace)) or 'no function or class'}"
        )

    def load_function(self) -> Any:
        """Each statement runs the body again, so none sees another's globals."""
        function = self.run_body()
        if not callable(function):
            symbol = self.located_symbol()
            raise Failure(f"symbol {symbol} is {described(function)}, not a function")
        self.check_parameters(function, self.symbol)
        return function

    def located_symbol(self) -> str:
        """For messages: reads like `'f' at line 3`."""
        from nerite_worker.symbols import line_of

        if self._package is None:
            line, place = line_of(self.symbol, self._source), ""
        else:
            file_name = self._package.find_file()
            with open(f"{self._package.folder}/{file_name}", "rb") as file:
                line, place = line_of(self._package.attribute, file.read()), f" of {file_name}"
        return f"'{self.symbol}'" + (f" at line {line}{place}" if line else "")

    def _import(self, package: Package) -> str:
        """A module runs once in each worker, like any that Python imports. Returns its file."""
        file_name = package.find_file()
        try:
            self.namespace = vars(package.import_module(file_name))
        except Failure:
            raise
        except BaseException as error:
            raise self.raised(f"Failed to import {file_name}", error) from None
        return file_name

    def _run_inline(self) -> None:
        # The old functions and their globals form a cycle, which may hold a large model.
        self.namespace.clear()
        module = sys.modules[_MODULE_NAME] = ModuleType(_MODULE_NAME)
        self.namespace = vars(module)
        try:
            if self._code is None:
                self._code = compile(self._source, self._file_name, "exec", dont_inherit=True)
            exec(self._code, self.namespace)
        except BaseException as error:
            raise self.raised("Failed to exec inline code", error) from None

    def raised(self, phrase: str, error: BaseException) -> Failure:
        """Describes the user's exception, quoting lines of the body."""
        import linecache

        lines = [line + "\n" for line in self._source.split("\n")]
        linecache.cache[self._file_name] = (len(self._source), None, lines, self._file_name)
        failure = raised(phrase, error)
        if self._package is None:
            return failure
        # Files go by their names in the zip.
        parts = failure.summary, str(failure)[len(failure.summary) + 1 :]
        return Failure(*(part.replace(f"{self._package.folder}/", "") for part in parts))

    def check_parameters(self, function: Any, name: str, implicit_count: int = 0) -> None:
        """Fails unless a plain Python function can take the SQL arguments."""
        if type(function) is not type(codec):
            return
        code = function.__code__
        if code.co_flags & _ASYNC_FLAGS:
            raise Failure(
                f"'{name}' at line {code.co_firstlineno} is async; "
                "make it a plain function, which may call asyncio.run"
            )
        most = code.co_argcount - implicit_count
        least = most - len(function.__defaults__ or ())
        has_star = code.co_flags & 0x04
        count = len(self.arguments)
        if count < least or (count > most and not has_star):
            raise Failure(
                f"'{name}' at line {code.co_firstlineno} takes {most} argument(s), "
                f"but the SQL function declares {count}"
            )

    def decode_arguments(self, reader: Reader, count: int) -> list[Sequence[Any]]:
        return [argument.decode(reader, count) for argument in self.arguments]

    def encode_results(self, results: list[Any]) -> Writer:
        writer: Writer = []
        try:
            self.result.encode(results, writer)
        except BadValue as bad:
            raise Failure(
                f"its result holds {described(bad.value)}, which does not fit "
                f"the declared type {self._result_type_name}: {bad.reason}"
            ) from None
        except BaseException as error:
            phrase = f"Error converting the result to {self._result_type_name}"
            raise self.raised(phrase, error) from None
        return writer
