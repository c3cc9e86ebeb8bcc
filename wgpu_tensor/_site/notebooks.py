"""Builds JupyterLite, which shares the site's Pyodide folder and so needs no CDN to start."""

from __future__ import annotations

import json
import shutil
import tempfile
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from .tools import SiteError, cached_folder, require_modules, run_module

# What the kernel imports at start. Later IPythons need psutil wherever pip is not run in a browser.
KERNEL_REQUIREMENTS = ("comm", "ipython<9.13", "jedi", "micropip")
ONLINE_LOCK = "notebooks-lock.json"

_KERNEL = {"name": "python", "display_name": "Python (Pyodide)", "language": "python"}
_KERNEL_SETTINGS = {
    # JupyterLite resolves an address against its own folder only if it starts with "./".
    "pyodideUrl": "./../pyodide/pyodide.mjs",
    "loadPyodideOptions": {
        "lockFileURL": f"../pyodide/{ONLINE_LOCK}",
        "packages": ["wgpu-tensor-interactive"],
        "env": {"PYTHONSTARTUP": "/lib/python3.14/site-packages/interactive.py"},  # which IPython runs
    },
}
_CONFIG = {
    "jupyter-lite-schema-version": 0,
    "jupyter-config-data": {
        "appName": "wgpu_tensor notebooks",
        "exposeAppInBrowser": True,  # for notebook_page.js
        "settingsOverrides": {"@jupyterlab/apputils-extension:themes": {"adaptive-theme": True}},
        "litePluginSettings": {"@jupyterlite/pyodide-kernel-extension:kernel": _KERNEL_SETTINGS},
    },
}
_APPS = "lab", "notebooks", "tree"
_ADDITIONS = (
    '<link rel="stylesheet" href="../../notebook_page.css">'
    '<script type="module" src="../../notebook_page.js"></script>'
)


def build_jupyterlite(destination: Path, notebooks: Sequence[Path]) -> None:
    """`destination` has to lie beside the Pyodide folder."""
    require_modules("jupyterlite_core", "jupyterlite_pyodide_kernel", "jupyter_server")
    files = [(notebook.name, _for_browser_kernel(notebook)) for notebook in notebooks]

    def fill(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            project = Path(scratch)
            (project / "jupyter-lite.json").write_text(json.dumps(_CONFIG), encoding="utf-8")
            (project / "files").mkdir()
            for name, text in files:
                (project / "files" / name).write_text(text, encoding="utf-8")
            run_module("jupyterlite_core", "build", "--output-dir", folder, "--no-sourcemaps", cwd=project)

    versions = [metadata.version(name) for name in ("jupyterlite-core", "jupyterlite-pyodide-kernel")]
    shutil.copytree(cached_folder("jupyterlite", (versions, _CONFIG, files), fill), destination)
    for page in (destination / app / "index.html" for app in _APPS):
        page.write_bytes(page.read_bytes().replace(b"</head>", f"{_ADDITIONS}</head>".encode()))


def _for_browser_kernel(notebook: Path) -> str:
    """A notebook that names a desktop's kernel would open with a dialog asking for another."""
    try:
        document = json.loads(notebook.read_bytes())
        document["metadata"]["kernelspec"] = _KERNEL
    except (ValueError, LookupError, TypeError):
        raise SiteError(f"{notebook} is not a valid notebook.") from None
    return json.dumps(document, indent=1)
