"""The configs that come with the package."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
ROOT = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
"""Inside the package when it is installed from a wheel, beside it in a checkout."""


def shipped_configs() -> dict[str, str]:
    """Each config's name and first line. Those under base/ are only for including."""
    paths = {
        path.relative_to(ROOT).with_suffix("").as_posix(): path for path in ROOT.rglob("*.gin")
    }
    return {
        name: paths[name].read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
        for name in sorted(paths)
        if not name.startswith("base/")
    }
