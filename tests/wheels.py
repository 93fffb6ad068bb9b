"""Building wheels and installing them away from the checkout, without a network."""

import os
import site
import subprocess
import sys
import sysconfig
import venv
from dataclasses import dataclass
from pathlib import Path


def build_wheel(project, folder):
    """The wheel of the project in a folder. Its build backend must be installed."""
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, project]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return max(Path(folder).glob("*.whl"), key=lambda wheel: wheel.stat().st_mtime_ns)


@dataclass
class Installation:
    folder: Path

    def run(self, program, *arguments, cwd=None):
        """Run one of the environment's programs, such as `vcpolicy` or `python`."""
        environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        command = [self.folder / "bin" / program, *arguments]
        return subprocess.run(command, cwd=cwd or self.folder, env=environment, capture_output=True, text=True)


def install(folder, *wheels):
    """A new environment with these wheels. It borrows this one's libraries, but not its vcpolicy."""
    venv.create(folder, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", Path(folder, "bin/python")]
    subprocess.run([*pip, "install", "-q", "--no-index", "--no-deps", "--no-compile", *wheels], check=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    for libraries in site.getsitepackages():
        for each in Path(libraries).glob("*"):
            if "vcpolicy" not in each.name and each.suffix != ".pth" and not (packages / each.name).exists():
                (packages / each.name).symlink_to(each)
    return Installation(Path(folder))
