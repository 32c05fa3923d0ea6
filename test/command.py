import subprocess
import sys
from pathlib import Path

import torch
from typer.testing import CliRunner

from bev_perception.cli.main import app
from bev_perception.engines.model_folder import ModelFolder

SCRIPT = """
import sys

class Blocker:
    def find_spec(name, *_):
        if name in {}:
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, Blocker)
from bev_perception.cli.main import main
main()
"""


def bev_perception(*arguments, without=(), **options):
    """Run the command line in a process that cannot import the modules of `without`."""
    command = [sys.executable, "-c", SCRIPT.format(list(without)), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def in_this_process(*arguments):
    """Quicker, where a fresh process would prove nothing."""
    return CliRunner().invoke(app, list(map(str, arguments)))


def imported(content, path):
    """Save a checkpoint, or take one's file, and import it. Returns the model's name."""
    checkpoint = content if isinstance(content, Path) else path.with_suffix(".pth")
    if checkpoint is not content:
        torch.save(content, checkpoint)
    result = in_this_process("import", checkpoint, "-o", path)
    checkpoint.unlink()
    assert result.exit_code == 0, result.exception
    return ModelFolder(path).metadata.name
