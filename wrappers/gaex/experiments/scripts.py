"""Finding the training scripts, which are installed with the package."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from gaex._core.checks import require_choice

SCRIPTS = ("dqn_gaex", "dqn_gaex_chain", "ppo_gaex", "sac_gaex")


def find_script(name: str) -> ModuleType:
    """One of the scripts by name, or a researcher's own by its path."""
    path = Path(name)
    if path.suffix == ".py" and path.is_file():
        spec = importlib.util.spec_from_file_location(f"gaex_script_{path.stem}", path)
        assert spec is not None and spec.loader is not None
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module
    stem = name.removeprefix("agents/").removesuffix(".py").replace("-", "_")
    require_choice("script", stem, SCRIPTS)
    return importlib.import_module(f"gaex.agents.{stem}")
