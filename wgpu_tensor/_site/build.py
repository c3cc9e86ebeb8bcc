"""`wgpu-tensor site`: builds the demos and the manual into a static site that needs no CDN."""

from __future__ import annotations

import argparse
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .._support.assets import asset_folder
from .codemirror import bundle_codemirror
from .install import install
from .manifest import MARKER, read_manifest
from .notebooks import KERNEL_REQUIREMENTS, ONLINE_LOCK, build_jupyterlite
from .npm import copy_from_package
from .own_wheel import make_interactive_wheel, make_wheel
from .tools import SiteError, require_modules

DEFAULT_FOLDER = Path("build", "site")

_VENDORED = {
    "@huggingface/tokenizers@0.2.0": {
        "dist/tokenizers.min.mjs": "tokenizers.mjs",
        "LICENSE": "tokenizers.LICENSE.txt",
    },
    "@huggingface/jinja@0.5.13": {"dist/index.js": "jinja.mjs", "LICENSE": "jinja.LICENSE.txt"},
    # It has eSpeak NG compiled in, whose licence the package lacks and web/site/vendor/ supplies.
    "phonemizer@1.2.1": {"dist/phonemizer.js": "phonemizer.mjs", "LICENSE": "phonemizer.LICENSE.txt"},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", type=Path, default=DEFAULT_FOLDER, help="where to write (default: %(default)s)"
    )
    parser.add_argument("--wheel", type=Path, help="the wheel to use (default: one of this installation)")
    parser.add_argument("--no-notebooks", action="store_true", help="leave JupyterLite out")
    parser.add_argument(
        "--package",
        action="append",
        default=[],
        metavar="REQUIREMENT",
        help="also ship this package from PyPI; may be repeated",
    )


def run(args: argparse.Namespace) -> int:
    backup = build_site(args.folder, wheel=args.wheel, notebooks=not args.no_notebooks, packages=args.package)
    if backup:
        print(f"The earlier build kept no list of its files, so those that were replaced are in {backup}.")
    print(f"Built the site in {args.folder}. View it with `wgpu-tensor serve {args.folder}`.")
    return 0


def build_site(
    folder: Path, wheel: Path | None = None, notebooks: bool = True, packages: Sequence[str] = ()
) -> Path | None:
    """Changes the site in `folder` only once the new one is whole. Gives what `install` does."""
    folder = folder.resolve()
    if folder.exists() and not (folder / MARKER).exists() and (folder.is_file() or any(folder.iterdir())):
        raise SiteError(f"{folder} exists and is not a site built earlier. Name a new or empty folder.")
    if wheel is not None and not wheel.is_file():
        raise SiteError(f"There is no wheel at {wheel}.")
    read_manifest(folder)  # so that a damaged one is reported before the long work
    require_modules("markdown_it", "packaging", "pygments")
    folder.parent.mkdir(parents=True, exist_ok=True)
    # A site's folder may be a mount of its own. One without a marker must stay empty if the build is killed.
    beside = folder if (folder / MARKER).exists() or os.path.ismount(folder) else folder.parent
    with tempfile.TemporaryDirectory(dir=beside, prefix=".site-") as name:
        scratch = Path(name)
        _fill(scratch / "new", wheel or make_wheel(scratch), notebooks, packages)
        return install(scratch / "new", folder, scratch)


def _fill(site: Path, wheel: Path, notebooks: bool, packages: Sequence[str]) -> None:
    # These need the `site` extra.
    from .distribution import assemble
    from .manual import build_manual

    demos = asset_folder("demos")
    shutil.copytree(asset_folder("web") / "site", site)
    (site / "demos").mkdir(exist_ok=True)
    for script in demos.glob("*.py"):
        shutil.copy(script, site / "demos")
    for spec, files in _VENDORED.items():
        copy_from_package(spec, files, site / "vendor")
    bundle_codemirror(site / "vendor")
    build_manual(site / "manual", notebooks)
    wheels = wheel, make_interactive_wheel(site.parent)
    if notebooks:
        assemble(site / "pyodide", wheels, [*packages, *KERNEL_REQUIREMENTS], ONLINE_LOCK)
        build_jupyterlite(site / "lite", sorted(demos.glob("*.ipynb")))
    else:
        assemble(site / "pyodide", wheels, packages, None)
        _unlink_notebooks(site)


def _unlink_notebooks(site: Path) -> None:
    for name, pattern, replacement in (
        ("index.html", r"(?s)<!-- notebooks -->.*?<!-- /notebooks -->", ""),
        ("contents.js", "HAS_NOTEBOOKS = true", "HAS_NOTEBOOKS = false"),
    ):
        text = (site / name).read_text(encoding="utf-8")
        (site / name).write_text(re.sub(pattern, replacement, text), encoding="utf-8")
