"""Helpers for tests that run a suite inside a git repository."""

import subprocess

import promptreg_nb as pr
from promptreg_nb.utils.progress import NullProgress


def run_git(*arguments, directory="."):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", "-C", directory, *identity, *arguments], check=True, capture_output=True)


def commit_all(directory=".", pathspecs=()):
    for arguments in (["init"], ["add", "--all", "--", *pathspecs], ["commit", "--message", "Snapshot"]):
        run_git(*arguments, directory=directory)


def run_suite(suite="s", **options):
    return pr.run(suite, progress=NullProgress(), **options)


def get_samples(run, side):
    return [sample for case in run.report.cases for sample in case.get_samples(side)]


def commit_without_outputs():
    commit_all(pathspecs=[".", ":!outputs"])
