import subprocess

import pytest


def in_namespaces(option, *command):
    """Return the command as it runs in a new namespace of Linux, or skip if that is forbidden."""
    unshare = ["unshare", "--map-root-user", option]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip(f"this machine does not allow unshare {option}")
    return [*unshare, *map(str, command)]
