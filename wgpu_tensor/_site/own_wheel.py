"""Makes the site's own wheels: the running copy of wgpu_tensor, and the additions for a visitor's code."""

from __future__ import annotations

import zipfile
from importlib import metadata
from pathlib import Path

from .. import __version__
from .._support.assets import asset_folder
from .tools import require_modules, run_module

# The site has these as files of its own, so a visitor need not download them twice.
_SERVED_BESIDE_IT = (
    "wgpu_tensor/_data/CONTRIBUTING.md",
    "wgpu_tensor/_data/README.md",
    "wgpu_tensor/_data/demos/",
    "wgpu_tensor/_data/docs/",
    "wgpu_tensor/_data/web/interactive.py",
    "wgpu_tensor/_data/web/manual.html",
    "wgpu_tensor/_data/web/site/",
)
# These need processes, sockets, native drivers or PyTorch, none of which a browser has.
_DESKTOP_ONLY = (
    "wgpu_tensor/__main__.py",
    "wgpu_tensor/_aten/",
    "wgpu_tensor/_cli/",
    "wgpu_tensor/_runtime/native/",
    "wgpu_tensor/_server/",
    "wgpu_tensor/_site/",
    "wgpu_tensor/bridge/",
    "wgpu_tensor/pytorch/",
    "wgpu_tensor/utils/tensorboard/",
)


def make_wheel(folder: Path) -> Path:
    """Writes the wheel for a site's visitors into an empty folder."""
    root = asset_folder("web").parent
    if (root / "pyproject.toml").is_file():
        require_modules("hatchling")
        run_module("hatchling", "build", "--target", "wheel", "--directory", folder.resolve(), cwd=root)
    else:
        _repack_installed(folder)
    (wheel,) = folder.glob("*.whl")
    _leave_out(wheel, _SERVED_BESIDE_IT + _DESKTOP_ONLY)
    return wheel


def make_interactive_wheel(folder: Path) -> Path:
    """Writes the wheel that gives the playground and the notebooks `show`, `plot` and `import torch`."""
    name = f"wgpu_tensor_interactive-{__version__}"
    modules = asset_folder("demos") / "pictures.py", asset_folder("web") / "interactive.py"
    files = {module.name: module.read_text(encoding="utf-8") for module in modules}
    files[f"{name}.dist-info/METADATA"] = (
        f"Metadata-Version: 2.1\nName: wgpu-tensor-interactive\nVersion: {__version__}\n"
        "Requires-Dist: wgpu-tensor\n"
    )
    files[f"{name}.dist-info/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    record = f"{name}.dist-info/RECORD"
    files[record] = "".join(f"{path},,\n" for path in [*files, record])
    wheel = folder / f"{name}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, text in files.items():
            archive.writestr(zipfile.ZipInfo(path), text, zipfile.ZIP_DEFLATED)  # undated, so builds agree
    return wheel


def _leave_out(wheel: Path, folders: tuple[str, ...]) -> None:
    with zipfile.ZipFile(wheel) as whole:
        kept = {name: whole.read(name) for name in whole.namelist() if not name.startswith(folders)}
        entries = {name: whole.getinfo(name) for name in kept}
    with zipfile.ZipFile(wheel, "w") as smaller:
        for name, data in kept.items():
            if name.endswith(".dist-info/RECORD"):
                data = "".join(
                    each for each in data.decode().splitlines(True) if not each.startswith(folders)
                ).encode()
            smaller.writestr(entries[name], data)


def _repack_installed(folder: Path) -> None:
    installed = metadata.distribution("wgpu-tensor")
    path = folder / f"wgpu_tensor-{installed.version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as wheel:
        for file in installed.files or ():
            # The installer's additions are left out: scripts, bytecode, and the path it installed from.
            if file.parts[0] != ".." and file.suffix != ".pyc" and file.name != "direct_url.json":
                wheel.write(file.locate(), file.as_posix())
