"""The wheel, installed in a new environment outside the checkout."""

import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).parents[2]


def install_wheel(folder):
    """Builds the source distribution, and the wheel from that. Returns the wheel and the environment's Python."""

    def run(*command):
        done = subprocess.run([sys.executable, "-m", *command], cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    run("build", "--no-isolation", "--outdir", "dist", ROOT)
    (wheel,), python = folder.glob("dist/*.whl"), folder / "env/bin/python"
    venv.create(folder / "env", symlinks=True)
    run("pip", "--python", python, "install", "--no-index", "--no-deps", "--no-compile", wheel)
    # The dependencies are gigabytes, so they are borrowed. The editable install of the checkout does not come with
    # them: Python reads no .pth file in a folder that another .pth file names.
    (packages,) = folder.glob("env/lib/python*/site-packages")
    (packages / "dependencies.pth").write_text("\n".join(path for path in sys.path if path.endswith("-packages")))
    return wheel, python
