"""The `htvw` and `dask` commands as processes of their own, with faults at chosen points."""

import json
import os
import sys
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import yaml

from tests import small
from tests.runtime.execution.processes import ROOT, running, wait_for


class Faults(ExitStack):
    """Starts programs that obey its rules, and ends them. Only files below `watched` make events."""

    def __init__(self, folder, watched):
        super().__init__()
        self.folder, self._numbers = folder / "faults", count()
        self.folder.mkdir()
        self.settings = self.folder / "small.yaml"
        self.settings.write_text(yaml.safe_dump(small.SMALL, sort_keys=False))
        self.env = {
            "PYTHONPATH": os.pathsep.join([str(Path(__file__).with_name("faults")), str(ROOT)]),
            "HTVW_FAULTS": str(self.folder),
            "HTVW_WATCHED": str(watched),
        }
        self.set()

    def set(self, **rules):
        """Each rule is (pattern, action). The action is "die", "stall" or "hide"."""
        (self.folder / "new.json").write_text(json.dumps(rules))
        (self.folder / "new.json").replace(self.folder / "rules.json")

    def struck(self, name):
        """The process that the rule has struck, if any."""
        mark = self.folder / f"{name}.struck"
        return mark.is_symlink() and int(os.readlink(mark))

    def wait(self, name, job):
        wait_for(lambda: self.struck(name) or job.poll() is not None, f"the fault {name}")
        assert self.struck(name), job.log.read_text()
        return self.struck(name)

    def release(self, name):
        (self.folder / f"{name}.released").touch()

    def start(self, *command, **env):
        """Each program has a home, a working folder and a temporary folder of its own."""
        home = self.folder / f"process-{next(self._numbers)}"
        home.mkdir()
        log = home / "output.log"
        process = self.enter_context(running(command, log, self.env | {"TMPDIR": str(home)} | env, home))
        process.log = log
        return process

    def htvw(self, *arguments, **env):
        return self.start(sys.executable, "-m", "htvw_dask", *arguments, **env)

    def run(self, table, out, *arguments, **env):
        return self.htvw("run", table, "--out", out, "--config", self.settings, *arguments, **env)


def finish(process, status=0):
    """Its output, once it has ended as expected."""
    ended, output = process.wait(400), process.log.read_text()
    assert ended == status, output
    assert "Traceback" not in output
    return output


def published(run):
    """The results, and the model that model.json names."""
    model = run / "model" / json.loads((run / "model/model.json").read_text())["folder"]
    paths = [*run.glob("[!.]*"), run / "model/model.json", *model.rglob("*")]
    return {path: path.read_bytes() for path in paths if path.is_file() and path.suffix != ".partial"}
