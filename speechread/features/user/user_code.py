"""The settings that store and call a function from a user's Python file."""

import py_compile
import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from importlib.util import cache_from_source, find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from pydantic import Field, JsonValue, model_validator

from speechread.arrays import Floats
from speechread.config.settings import Settings, UserPath
from speechread.errors import SpeechreadError, format_names
from speechread.features.user.user_modules import (
    ImportedModules,
    find_imported_modules,
    find_named_files,
    find_user_module,
)
from speechread.runtime.digests import hash_file
from speechread.text_files import read_text

MAX_SOURCE_BYTES = 20_000  # the source is passed on a job's command line


class UserCodeError(SpeechreadError):
    """The user's function failed. Unlike an error in one clip, this is always fatal."""


class UserCodeSettings(Settings):
    file: UserPath = Field(description="A Python file. It may import installed packages, but no sibling file")
    function: str = Field("feature", description="Name of the function in `file`")
    options: dict[str, JsonValue] = Field({}, description="Keyword arguments of the function")
    source: str = Field("", description="Read from `file`, so that a model stores the code that it was trained with")
    imports: dict[str, str] = Field({}, description="Set from `file`: digests of the user modules that it imports")

    @model_validator(mode="before")
    @classmethod
    def _read_source(cls, data: object) -> object:
        if not isinstance(data, Mapping) or "source" in data or not isinstance(data.get("file"), str):
            return data
        path = Path(data["file"]).expanduser()
        if not path.is_file():
            raise ValueError(f"there is no file {path.resolve()}")
        if path.stat().st_size > MAX_SOURCE_BYTES:
            raise ValueError(f"{path} is over {MAX_SOURCE_BYTES} bytes; install the rest as a package, and import it")
        source = read_text(path)
        try:
            compile(source, path, "exec")
        except SyntaxError as error:
            raise ValueError(f"{path}:{error.lineno}: {error.msg}") from None
        modules = find_imported_modules(source, path.resolve().parent)
        if "sys.path" in source and (missing_names := modules.missing_names):
            raise ValueError(
                f"{path} imports {format_names(missing_names)} through sys.path, where edits cannot be detected; "
                "install the module, or add its directory to PYTHONPATH"
            )
        return {**data, "source": source, "imports": modules.hash_files()}

    def find_imports(self) -> ImportedModules:
        """Find the modules that `source` imports, directly or through the user's modules."""
        return find_imported_modules(self.source, self.file.parent)

    def find_data_files(self) -> set[Path]:
        """Find the files that `options` or a string literal names, by an absolute path or one relative to the code."""
        sources = {self.file: self.source.encode()}
        sources |= {path: path.read_bytes() for path in self.find_imports().files.values() if path.suffix == ".py"}
        sources[self.file] += f"\n{self.options!r}".encode()
        return {file for path, source in sources.items() for file in find_named_files(source, path.parent)}

    def call_function(self, *arguments: object) -> Floats:
        """Call the user's function with `arguments` and `options`, and return its result as float32 (T, D)."""
        _check_imports(self.file, tuple(self.imports.items()))
        try:
            result = _load_function(self.source, str(self.file), self.function)(*arguments, **self.options)
        except UserCodeError:
            raise
        except Exception as error:
            # Report the last traceback frame that is in the user's file.
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(self.file)]
            source_location = f"{self.file}:{frames[-1].lineno}" if frames else self.file
            raise UserCodeError(f"{source_location}: {type(error).__name__}: {error}") from error
        values = np.asarray(result)
        if values.ndim != 2 or values.dtype.kind not in "biuf":
            actual = f"shape {values.shape}" if values.ndim else type(result).__name__
            raise UserCodeError(f"{self.file}: {self.function} must return a numeric (T, D) matrix, not {actual}")
        return values.astype(np.float32)


@cache
def _check_imports(file: Path, digests: tuple[tuple[str, str], ...]) -> None:
    for name, digest in digests:
        if (path := find_user_module(name, file.parent)) is None:
            if find_spec(name.partition(".")[0]) is None:
                raise UserCodeError(f"{file} imports {name}, which is missing; install it, or add it to PYTHONPATH")
        elif hash_file(path) != digest:
            raise UserCodeError(
                f"{file} imports {name}, and {path} has changed since training began; restore it, or train again"
            )
        elif path.suffix == ".py" and Path(cache_from_source(str(path))).exists():
            # Python would trust its cached bytecode after an edit that keeps the size and mtime.
            with suppress(OSError):
                py_compile.compile(str(path), quiet=2, invalidation_mode=py_compile.PycInvalidationMode.CHECKED_HASH)


@cache
def _load_function(source: str, file: str, function: str) -> Callable[..., Any]:
    # Dataclasses look their module up by name.
    module = sys.modules[f"user_feature_{hash(source)}"] = ModuleType(f"user_feature_{hash(source)}")
    module.__file__ = file
    exec(compile(source, file, "exec"), vars(module))
    user_function: Callable[..., Any] | None = getattr(module, function, None)
    if not callable(user_function):
        raise UserCodeError(f"{file} has no function '{function}'; define it, or set `function` to its name")
    return user_function
