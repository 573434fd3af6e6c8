"""Install a wheel, an sdist and a git URL, each in a fresh environment outside the checkout, and use them.

The git URL takes what is committed. Torch comes from the constraints, so give pip a CPU index if you have one.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TORCH = next(line for line in (ROOT / "constraints.txt").read_text().splitlines() if line.startswith("torch=="))

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:

        def run(*command):
            subprocess.run(command, cwd=scratch, check=True, stdout=subprocess.DEVNULL)

        run(sys.executable, "-m", "build", "--outdir", scratch, ROOT)
        files = [next(Path(scratch).glob(pattern)).as_uri() for pattern in ("*.whl", "*.tar.gz")]
        for number, url in enumerate([*files, f"git+{ROOT.as_uri()}"]):
            run(sys.executable, "-m", "venv", f"venv-{number}")
            tools = Path(scratch, f"venv-{number}", "bin")
            run(tools / "pip", "install", "--quiet", url)
            run(tools / "python", ROOT / "tests" / "use_core.py")
            run(tools / "pip", "install", "--quiet", TORCH, "aggravation-env[train]")  # the one just installed
            run(tools / "aggravation", "train", "quick", "--set", "steps=50000", "--set", "evaluation.final_games=400")
            print(f"{url}: the core runs without torch, and [train] trains", flush=True)
