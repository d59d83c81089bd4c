"""Which files of a folder a command wrote. It touches no other, and none that has changed since."""

from collections.abc import Iterable
from pathlib import Path

import msgspec
import orjson

from icltools.core import older
from icltools.core.errors import UserError
from icltools.core.files import atomic
from icltools.core.hashing import digest_lines, dumps

FOLDER = "folder"
"""In place of a hash."""


class Ledger:
    """Its own file is not a hidden one, since a CI job's artifacts leave those out."""

    def __init__(self, path: Path, command: str, inputs: Iterable[Path]) -> None:
        self._path, self._command = path, command
        self._file = path / f"written-by-icl-{command}.json"
        self._inputs = {source.resolve() for source in inputs}
        if not self._file.exists():
            self._hashes = {name: self._hash(name) for name in older.unlisted_files(path, command)}
            return
        try:
            self._hashes = msgspec.json.decode(self._file.read_bytes(), type=dict[str, str])
        except (msgspec.MsgspecError, UnicodeError):
            raise UserError(f"{self._file} is damaged; remove it, or give another --out") from None

    def names(self, folder: str) -> list[str]:
        """Those of its files that lie in this subfolder."""
        return [name for name in self._hashes if Path(name).parent == Path(folder)]

    def owns(self, name: str) -> bool:
        path = self._path / name
        return path.exists() and not path.is_symlink() and self._hashes.get(name) == self._hash(name)

    def check_free(self, names: Iterable[str]) -> None:
        """Raise an error unless it may write all of these."""
        for name in names:
            path = self._path / name
            if path.resolve() in self._inputs:
                raise UserError(f"{path} is an input, and would be replaced; move it, or give another --out")
            if (path.exists() or path.is_symlink()) and not self.owns(name):
                cause = (
                    "it has been changed"
                    if name in self._hashes
                    else f"`icl {self._command}` did not write it"
                )
                raise UserError(f"{path} is in the way, and {cause}; move it, or give another --out")

    def write(self, name: str, content: bytes) -> None:
        self.check_free([name])
        self.remove([name])
        self._hashes[name] = digest_lines(content)
        self._save()  # first, so that a run that is killed leaves no file unlisted
        (self._path / name).parent.mkdir(exist_ok=True)
        with atomic(self._path / name) as file:
            file.write(content)

    def make_folder(self, name: str) -> None:
        self.check_free([name])
        self._hashes[name] = FOLDER
        self._save()
        (self._path / name).mkdir(exist_ok=True)

    def remove(self, names: Iterable[str]) -> None:
        """Those of them that are its own. A folder goes only if it is empty."""
        own = [
            name for name in names if self.owns(name) and (self._path / name).resolve() not in self._inputs
        ]
        for name in own:
            if not (path := self._path / name).is_dir():
                path.unlink()
            elif not any(path.iterdir()):
                path.rmdir()
            if not path.exists():
                del self._hashes[name]
        if own:
            self._save()

    def _hash(self, name: str) -> str:
        path = self._path / name
        return FOLDER if path.is_dir() else digest_lines(path.read_bytes())

    def _save(self) -> None:
        self._path.mkdir(parents=True, exist_ok=True)
        with atomic(self._file) as file:
            file.write(dumps(self._hashes, orjson.OPT_INDENT_2 | orjson.OPT_SORT_KEYS))
