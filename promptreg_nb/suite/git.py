"""Reads files at a git revision."""

import atexit
import os
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from promptreg_nb.errors import InputError
from promptreg_nb.suite.checkout import Checkout
from promptreg_nb.utils.paths import format_path

_checkouts: set[Checkout] = set()


class Revision:
    """Copies files of one commit into a temporary directory, where the ordinary file readers can read them."""

    def __init__(self, ref: str, repository: Path, commit: str) -> None:
        self.ref, self.repository, self.commit = ref, repository, commit
        self._copy_directory = _create_copy_directory(repository, commit)

    @classmethod
    def resolve_ref(cls, ref: str, directory: Path) -> Revision:
        """Return the revision that `ref` names in the repository that contains `directory`."""
        repository = run_git(directory, "rev-parse", "--show-toplevel")
        if repository is None:
            raise InputError(f"git:{ref} needs a git repository, and {format_path(directory)} is not in one.")
        commit = run_git(directory, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
        if commit is None:
            raise InputError(
                f'git:{ref}: the repository has no revision "{ref}". Check the name, or fetch it: '
                "by default, a CI checkout contains only one commit."
            )
        return cls(ref, Path(repository.decode().strip()).resolve(), commit.decode().strip())

    def contains_directory(self, directory: Path) -> bool:
        return directory.resolve().is_relative_to(self.repository)

    def find_file(self, path: Path) -> Path | None:
        """Return a copy of the working tree's `path` at this revision, or None if it did not exist."""
        relative = self._get_relative_path(path)
        output = (
            run_git(self.repository, "cat-file", "--batch", "--follow-symlinks", stdin=f"{self.commit}:{relative}\n")
            or b""
        )
        header, _, content = output.partition(b"\n")
        if header.split()[1:2] != [b"blob"]:
            return None
        copy = self._copy_directory / relative
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(content[:-1])
        return copy

    def require_file(self, path: Path) -> Path:
        """Return `find_file(path)`, or raise InputError."""
        copy = self.find_file(path)
        if copy is None:
            raise InputError(
                f"git:{self.ref}: {format_path(path)} is not in that revision. Name a later revision, or a file."
            )
        return copy

    def check_out_file(self, path: Path) -> Path:
        """Return `require_file(path)`, with the rest of the revision checked out for its imports and data files."""
        checkout = self.check_out()
        copy = checkout.directory / self._get_relative_path(path)
        return copy if copy.is_file() else self.require_file(path)

    def check_out(self) -> Checkout:
        """Copy the entire revision. Files that git ignores, such as .env, are linked from the working tree."""
        checkout = Checkout(self.commit, self.repository, self._copy_directory)
        if checkout not in _checkouts:
            _extract_commit(self.repository, self.commit, self._copy_directory)
            _checkouts.add(checkout)
        checkout.map_path(Path.cwd()).mkdir(parents=True, exist_ok=True)
        _link_ignored_files(self.repository, self._copy_directory)
        return checkout

    @contextmanager
    def rewrite_error_paths(self) -> Iterator[None]:
        """Replace the temporary directory with `git:REF:` in the message of an InputError from the block."""
        try:
            yield
        except InputError as error:
            raise InputError(str(error).replace(f"{format_path(self._copy_directory)}/", f"git:{self.ref}:")) from None

    def _get_relative_path(self, path: Path) -> str:
        # The file itself is not resolved: a link may have pointed elsewhere at that revision.
        absolute = path.parent.resolve() / path.name
        if not absolute.is_relative_to(self.repository):
            raise InputError(f"git:{self.ref}: {format_path(path)} is outside the repository, so it has no history.")
        return absolute.relative_to(self.repository).as_posix()


def is_revision(name: str, directory: Path) -> bool:
    try:
        return name.isprintable() and len(name) < 256 and bool(Revision.resolve_ref(name, directory))
    except InputError:
        return False


def find_repository(directory: Path) -> Path | None:
    """Return the top directory of the working tree that contains `directory`, if there is one and git is installed."""
    repository = run_git(directory, "rev-parse", "--show-toplevel") if shutil.which("git") else None
    return Path(os.fsdecode(repository).strip()).resolve() if repository else None


def find_checkout(path: Path) -> Checkout | None:
    """Return the checkout that contains `path`, if it is a revision's copy of a file."""
    return next((checkout for checkout in _checkouts if path.is_relative_to(checkout.directory)), None)


def list_ignored(directory: Path, names: Collection[str]) -> set[str]:
    """Return those of `names`, which are relative to `directory`, that git ignores."""
    if not (names and shutil.which("git")):
        return set()
    return set(_split_output(run_git(directory, "check-ignore", "-z", "--stdin", stdin="\0".join(names))))


def _extract_commit(repository: Path, commit: str, destination: Path) -> None:
    """Write the files of `commit` and of its submodules. `git archive` would omit those and any `export-ignore`."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        # A temporary index leaves the user's index unchanged.
        environment = os.environ | {"GIT_INDEX_FILE": str(Path(temporary_directory, "index"))}
        extract_arguments = ("checkout-index", "--all", "--force", f"--prefix={destination}/")
        for arguments in (("read-tree", commit), extract_arguments):
            if run_git(repository, *arguments, environment=environment) is None:
                raise InputError(
                    f"git {arguments[0]} failed for {commit[:8]} in {format_path(repository)}. Fetch that commit."
                )
    for entry in _split_output(run_git(repository, "ls-tree", "-r", "-z", commit)):
        header, _, name = entry.partition("\t")
        _, kind, object_id = header.split()
        if kind == "commit" and (repository / name / ".git").exists():
            _extract_commit(repository / name, object_id, destination / name)


def _link_ignored_files(repository: Path, destination: Path) -> None:
    listing = run_git(repository, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    for name in _split_output(listing):
        link = destination / name
        if link.name != "__pycache__" and not link.exists(follow_symlinks=False):
            # Windows may forbid links. The app then reports the missing file as its error.
            with suppress(OSError):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(repository / name, target_is_directory=name.endswith("/"))


def _split_output(output: bytes | None) -> list[str]:
    return [os.fsdecode(entry) for entry in (output or b"").split(b"\0") if entry]


@cache
def _create_copy_directory(repository: Path, commit: str) -> Path:
    directory = Path(tempfile.mkdtemp(prefix=f"promptreg-{repository.name}-{commit[:8]}-")).resolve()
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return directory


def run_git(
    directory: Path, *arguments: str, stdin: str = "", environment: dict[str, str] | None = None
) -> bytes | None:
    """Run git in `directory`, and return its standard output, or None if it fails."""
    if not shutil.which("git"):
        raise InputError("A git: variant needs git on the PATH. Install it, or name a prompt file.")
    command = ["git", "-C", str(directory), *arguments]
    process = subprocess.run(command, input=os.fsencode(stdin), env=environment, capture_output=True, check=False)
    return None if process.returncode else process.stdout
