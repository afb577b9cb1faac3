import io
import json
from typing import NamedTuple

import polars as pl
import pytest

from fvtf.cli import run


class Result(NamedTuple):
    out: str
    err: str

    def table(self):
        return pl.read_csv(io.StringIO(self.out))

    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments, status=0):
        capsys.readouterr()
        found = run([str(argument) for argument in arguments])
        result = Result(*capsys.readouterr())
        assert found == status, f"{arguments}\n{result.err}"
        return result

    return call
