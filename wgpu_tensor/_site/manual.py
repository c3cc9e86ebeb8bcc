"""Renders the README, and all that it links to, as pages of the site.

The pages lie as their sources do in a checkout, so relative links and images keep their meaning.
"""

from __future__ import annotations

import posixpath
import re
import shutil
from collections import Counter
from html import escape
from pathlib import Path
from string import Template
from urllib.parse import quote, unquote, urlsplit

import pygments  # type: ignore[import-untyped]
from markdown_it import MarkdownIt
from markdown_it.token import Token
from pygments.formatters import HtmlFormatter  # type: ignore[import-untyped]
from pygments.lexers import get_lexer_by_name  # type: ignore[import-untyped]
from pygments.util import ClassNotFound  # type: ignore[import-untyped]

from .._support.assets import asset_folder
from .tools import SiteError

_FRONT = "README.md"
_PACKAGE = Path(__file__).parents[1]


def build_manual(folder: Path, notebooks: bool) -> None:
    """`folder` lies at the top of the site. Without `notebooks`, a link to one downloads it."""
    template = Template((asset_folder("web") / "manual.html").read_text(encoding="utf-8"))
    manual = _Manual(folder, notebooks)
    manual.add(_FRONT)
    for path, (title, body) in manual.pages.items():
        links = [
            f'<a href="{_relative(_address(other), path)}"{" aria-current=page" * (other == path)}>'
            f"{escape(manual.pages[other][0])}</a>"
            for other in manual.contents
        ]
        root = "../" * (_address(path).count("/") + 1)
        page = template.substitute(title=escape(title), body=body, contents="\n".join(links), root=root)
        target = folder / _address(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(page, encoding="utf-8")


class _Manual:
    """Paths are from the top of a checkout, with forward slashes."""

    def __init__(self, folder: Path, notebooks: bool) -> None:
        self._folder, self._has_notebooks = folder, notebooks
        self._markdown = MarkdownIt("commonmark", {"highlight": _highlight}).enable("table")
        self.pages: dict[str, tuple[str, str]] = {}  # the title and the HTML of each
        self.contents = [_FRONT]  # and the pages in the README's table, in its order

    def add(self, path: str) -> str:
        """Takes in a file or a folder, and all that it links to. Gives its address."""
        source = _source(path)
        if source.suffix == ".ipynb" and self._has_notebooks:
            return f"../lite/lab/index.html?path={quote(source.name)}"
        if source.is_file() and source.suffix not in (".md", ".py"):
            (self._folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, self._folder / path)
            return path
        if path not in self.pages:
            self.pages[path] = "", ""  # pages link to each other
            self.pages[path] = self._render(path, _as_markdown(path))
        return _address(path)

    def _render(self, path: str, text: str) -> tuple[str, str]:
        tokens = self._markdown.parse(text)
        titles, anchors = [], Counter[str]()
        for previous, token in zip([None, *tokens], tokens, strict=False):
            if previous and previous.type == "heading_open":
                titles.append("".join(each.content for each in token.children or ()))
                anchor = re.sub(r"[^\w -]", "", titles[-1]).lower().replace(" ", "-")  # as GitHub has it
                previous.attrSet("id", f"{anchor}-{anchors[anchor]}" if anchors[anchor] else anchor)
                anchors[anchor] += 1
            is_listed = path == _FRONT and previous is not None and previous.type == "td_open"
            for each in token, *(token.children or ()):
                self._follow_links(each, path, is_listed)
        body = self._markdown.renderer.render(tokens, self._markdown.options, {})
        body = body.replace("<table>", '<div class="table" tabindex="0"><table>')
        return titles[0] if titles else path, body.replace("</table>", "</table></div>")

    def _follow_links(self, token: Token, page: str, is_listed: bool) -> None:
        def resolve(link: str) -> str:
            scheme, host, path, _, anchor = urlsplit(link)
            if scheme or host or not path:
                return link
            base = page if _source(page).is_dir() else posixpath.dirname(page)
            target = posixpath.normpath(posixpath.join(base, unquote(path)))
            if not _source(target).exists():
                raise SiteError(f"{page} links to {link}, which this installation lacks.")
            if is_listed:
                self.contents.append(target)
            return _relative(self.add(target), page) + (f"#{anchor}" if anchor else "")

        for name in token.attrs.keys() & {"href", "src"}:
            token.attrSet(name, resolve(str(token.attrs[name])))
        if token.type in ("html_block", "html_inline"):
            token.content = re.sub(r'(?<= src=")[^"]*', lambda found: resolve(found[0]), token.content)


def _source(path: str) -> Path:
    top, _, rest = path.partition("/")
    return (_PACKAGE if top == "wgpu_tensor" else asset_folder("docs").parent / top) / rest


def _as_markdown(path: str) -> str:
    source = _source(path)
    if source.is_dir():
        names = sorted(each.name for each in source.iterdir())
        return f"# `{path}/`\n\n" + "".join(f"- [{name}]({quote(name)})\n" for name in names)
    text = source.read_text(encoding="utf-8")
    return text if source.suffix == ".md" else f"# `{path}`\n\n``````python\n{text}``````\n"


def _address(path: str) -> str:
    if _source(path).is_dir():
        return f"{path}/index.html"
    return re.sub(r"\bREADME$", "index", path.removesuffix(".md")) + ".html"


def _relative(address: str, page: str) -> str:
    # From a folder of some depth, so that an address may lead out of the manual.
    return posixpath.relpath(f"/manual/{address}", posixpath.dirname(f"/manual/{_address(page)}"))


def _highlight(code: str, language: str, attributes: str) -> str:
    try:
        return pygments.highlight(code, get_lexer_by_name(language), HtmlFormatter(nowrap=True))
    except ClassNotFound:
        return ""  # which markdown-it takes to mean plain text
