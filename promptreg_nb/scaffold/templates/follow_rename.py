"""Prints a commit of the base revision with a renamed suite at its new path. Prints nothing for a new suite."""

import os
import posixpath
import subprocess
import sys
import tempfile


def run_git(*arguments: str, stdin: str = "") -> str:
    command = ["git", "--literal-pathspecs", "-c", "user.name=promptreg", "-c", "user.email=promptreg@localhost"]
    return os.fsdecode(subprocess.check_output([*command, *arguments], input=os.fsencode(stdin)))


def get_prefix(suite: str) -> str:
    return suite.removesuffix(posixpath.basename(suite))


def find_previous_path(base: str, suite: str) -> str | None:
    """Return the path of `suite` at `base`. Exit with status 2 if a suite was removed and the path is ambiguous."""

    def list_paths(status: str) -> list[str]:
        output = run_git("diff", "-z", "-M", "--name-status", f"--diff-filter={status}", f"{base}...HEAD")
        return output.split("\0")[:-1]

    fields = list_paths("R")
    renames = dict(zip(fields[1::3], fields[2::3], strict=True))
    deleted = list_paths("D")[1::2]
    # The number of files that moved from each removed suite's directory to that of `suite`.
    moved_counts = {
        path: sum(
            old.startswith(get_prefix(path)) and new.startswith(get_prefix(suite)) for old, new in renames.items()
        )
        for path in (*deleted, *renames)
        if posixpath.basename(path) in ("suite.yaml", "suite.yml") or renames.get(path) == suite
    }
    candidates = [path for path, count in moved_counts.items() if count and count == max(moved_counts.values())]
    if len(candidates) == 1:
        return candidates[0]
    if candidates or moved_counts.keys() & deleted:
        print(
            "::error::This change removes a suite and adds this one, and git can't tell whether it is a rename. "
            "Rename a suite in a pull request of its own, or remove the other suite in a later one.",
            file=sys.stderr,
        )
        sys.exit(2)
    return None


def commit_at_new_path(base: str, previous_path: str, suite: str) -> str:
    """Return a commit of `base` with the directory of `previous_path` copied to that of `suite`. No ref is changed."""
    entries = []
    for entry in run_git("ls-tree", "-rz", base, "--", get_prefix(previous_path) or ".").split("\0")[:-1]:
        attributes, _, path = entry.partition("\t")
        new_path = suite if path == previous_path else get_prefix(suite) + path.removeprefix(get_prefix(previous_path))
        entries.append(f"{attributes}\t{new_path}\0")
    with tempfile.TemporaryDirectory() as directory:
        os.environ["GIT_INDEX_FILE"] = f"{directory}/index"
        run_git("read-tree", base)
        run_git("update-index", "-z", "--index-info", stdin="".join(entries))
        tree = run_git("write-tree").strip()
    return run_git("commit-tree", tree, "-p", base, "-m", "Move the suite").strip()


if __name__ == "__main__":
    base_revision, suite_path = sys.argv[1:]
    if previous := find_previous_path(base_revision, suite_path):
        print(commit_at_new_path(base_revision, previous, suite_path))
