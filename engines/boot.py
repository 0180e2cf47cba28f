"""Starts a job under any interpreter: `python boot.py REQUEST.json`.

Only the `engines` package is made importable. Putting its parent folder on the path would expose all of
the lab's environment to a user's interpreter, and a user's own `engines` folder must not shadow ours.
"""

import importlib.util
import sys
from pathlib import Path


def _register_engines_package() -> None:
    folder = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != folder]
    spec = importlib.util.spec_from_file_location("engines", folder / "__init__.py")
    if spec is not None:
        sys.modules["engines"] = importlib.util.module_from_spec(spec)


# Spawned multiprocessing workers run this file again as `__mp_main__`.
if __name__ in ("__main__", "__mp_main__"):
    _register_engines_package()

if __name__ == "__main__":
    from engines.entry import main

    main(Path(sys.argv[1]))
