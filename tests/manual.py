"""Running the commands that the manual shows, in a folder outside the checkout."""

import glob
import io
import re
import shlex
import socket
import subprocess
import sys
from contextlib import chdir, redirect_stdout
from pathlib import Path

import pandas as pd
import pytest

from tests.broker import PATIENCE_S

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*/*.md")))}


def blocks(page, languages):
    return re.findall(rf"^```(?:{languages})\n(.*?)^```", PAGES[page].read_text(), re.M | re.S)


def commands(page, programs, languages="sh"):
    """The page's lines that run one of those programs, without `sudo` and comments."""
    text = "".join(blocks(page, languages)).replace("\\\n", "")
    pattern = rf"^(?:\$ )?(?:sudo (?:-u \S+ )?)?((?:{programs}) .*?)(?: +#.*)?$"
    return re.findall(pattern, text, re.M)


class Manual:
    """`options` adds the test's own places to a command, where they outrank the manual's.

    The trainer and the hub run in this process, as their libraries take seconds to load.
    """

    def __init__(self, folder, options=lambda words: ()):
        self.folder, self.options, self.left = folder, options, []

    def open(self, programs, *pages):
        """Those pages' commands are left to run."""
        self.left += dict.fromkeys(each for page in pages for each in commands(page, programs))
        return self

    def take(self, start):
        found = [each for each in self.left if each.startswith(start)]
        assert found, f"the manual no longer has {start!r}"
        self.left.remove(found[0])
        return found[0]

    def follow(self, start, extra="", status=0):
        """Run the first command that begins so. Returns what it printed."""
        return self.type(self.take(start), extra, status)

    def finish(self):
        """Run the others as they stand, so that a new one in the manual is tried too."""
        while self.left:
            self.type(self.left.pop(0))

    def words(self, command, extra=""):
        typed = [
            each
            for word in shlex.split(command)
            for each in (sorted(glob.glob(word, root_dir=self.folder)) if "*" in word else [word])  # noqa: PTH207
        ]
        return [*typed, *map(str, self.options(typed)), *shlex.split(extra)]

    def process(self, command, extra=""):
        """For `tyndall-node`."""
        line = [sys.executable, "-m", "tyndall_device", *self.words(command, extra)[1:]]
        return subprocess.Popen(line, cwd=self.folder, stdout=subprocess.PIPE, text=True)

    def type(self, command, extra="", status=0):
        if command.startswith("tyndall-node"):
            with self.process(command, extra) as node:
                try:
                    printed, ending = node.communicate(timeout=2 * PATIENCE_S)[0], node.returncode
                finally:
                    node.kill()
        else:
            printed, ending = self._call(*self.words(command, extra))
        assert ending == status, f"{command}\n{printed}"
        return printed

    def table(self, name):
        return pd.read_csv(self.folder / name, index_col="time", parse_dates=True)

    def _call(self, program, *arguments):
        if program == "tyndall":
            from tyndall_trainer.__main__ import main
        else:
            from tyndall_hub.__main__ import main
        with pytest.MonkeyPatch.context() as patch, chdir(self.folder):
            patch.setattr(sys, "argv", [program, *arguments])
            with redirect_stdout(io.StringIO()) as printed, pytest.raises(SystemExit) as ending:
                main()
        return printed.getvalue(), ending.value.code or 0


@pytest.fixture(autouse=True)
def at_home(tmp_path, monkeypatch):
    """Whatever the manual names, it reaches no other computer and none of the user's files."""
    look_up = socket.getaddrinfo

    def only_here(host, *more, **options):
        assert host in ("127.0.0.1", "localhost"), f"a command of the manual would contact {host}"
        return look_up(host, *more, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_here)
    for name in ("CONFIG", "STATE"):
        monkeypatch.setenv(f"XDG_{name}_HOME", str(tmp_path / "home"))
