"""Bundles the playground's editor, which npm has as many packages, into one module."""

from __future__ import annotations

import json
import shutil
import tempfile
from pathlib import Path

from .npm import run_npm
from .tools import cached_folder

_BUNDLER = {"esbuild": "0.28.2"}
# With all that they depend on, so that each build gets the same code.
_PACKAGES = {
    "@codemirror/autocomplete": "6.20.4",
    "@codemirror/commands": "6.11.2",
    "@codemirror/lang-python": "6.2.1",
    "@codemirror/language": "6.13.1",
    "@codemirror/state": "6.7.6",
    "@codemirror/streamparser": "6.0.0",
    "@codemirror/view": "6.44.5",
    "@lezer/common": "1.5.7",
    "@lezer/highlight": "1.2.5",
    "@lezer/lr": "1.4.14",
    "@lezer/python": "1.1.21",
    "@marijn/find-cluster-break": "1.0.4",
    "crelt": "1.0.7",
    "style-mod": "4.1.5",
    "w3c-keyname": "2.2.8",
}
# What web/site/editor.js imports.
_ENTRY = """
export { defaultKeymap, history, historyKeymap, indentLess, indentMore } from "@codemirror/commands";
export { python } from "@codemirror/lang-python";
export { bracketMatching, indentOnInput, indentUnit, syntaxHighlighting } from "@codemirror/language";
export { EditorState } from "@codemirror/state";
export { EditorView, keymap, lineNumbers } from "@codemirror/view";
export { classHighlighter } from "@lezer/highlight";
"""


def bundle_codemirror(destination: Path) -> None:
    """Writes codemirror.mjs, and its packages' licences beside it."""
    shutil.copytree(
        cached_folder("codemirror", (_BUNDLER, _PACKAGES, _ENTRY), _bundle), destination, dirs_exist_ok=True
    )


def _bundle(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch)
        manifest = {"private": True, "dependencies": _BUNDLER | _PACKAGES}
        (project / "package.json").write_text(json.dumps(manifest), encoding="utf-8")
        (project / "entry.js").write_text(_ENTRY, encoding="utf-8")
        run_npm("install", "--ignore-scripts", "--no-audit", "--no-fund", cwd=project)
        options = "--bundle", "--minify", "--format=esm", "--outfile=codemirror.mjs"
        run_npm("exec", "--no", "--", "esbuild", "entry.js", *options, cwd=project)
        shutil.copy(project / "codemirror.mjs", folder)
        licences = [
            f"{name}\n\n{(project / 'node_modules' / name / 'LICENSE').read_text(encoding='utf-8')}"
            for name in _PACKAGES
        ]
    (folder / "codemirror.LICENSE.txt").write_text("\n\n".join(licences), encoding="utf-8")
