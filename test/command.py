import subprocess
import sys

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
