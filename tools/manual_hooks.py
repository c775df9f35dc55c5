"""MkDocs hooks that let the same pages serve on GitHub and in the built manual.

The site keeps the repository's layout, so a relative link leads to the same file in both.
"""

import posixpath
import re
from dataclasses import is_dataclass
from importlib import import_module
from inspect import ismodule
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

_ROOT = Path(__file__).resolve().parent.parent
_PAGES = "*.md", "docs/*.md", "examples/*.md"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Replace the content of docs/ by every page, and each file that a page links to."""
    paths = set(config.extra_css)
    for page in (page for pattern in _PAGES for page in _ROOT.glob(pattern)):
        path = page.relative_to(_ROOT).as_posix()
        links = re.findall(r"\]\(([^):#]+)[)#]", page.read_text(encoding="utf-8"))
        targets = (posixpath.join(posixpath.dirname(path), link) for link in links)
        paths |= {path, *map(posixpath.normpath, targets)}
    themes = [file for file in files if file.src_dir != config.docs_dir]
    ours = [
        File(path, str(_ROOT), config.site_dir, config.use_directory_urls)
        for path in sorted(paths)
        if (_ROOT / path).is_file()
    ]
    return Files([*themes, *ours])


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Expand `<!-- reference: MODULE -->`, which GitHub hides, into an entry for each export."""
    return re.sub(r"<!-- reference: (\S+) -->", lambda match: _entries(match[1]), markdown)


def _entries(module_name: str) -> str:
    module = import_module(module_name)
    names = [name for name in module.__all__ if not ismodule(getattr(module, name))]
    entries = [f"## `{module_name}`"]
    for name in sorted(names, key=str.lower):
        # The other classes, such as Fleet, are made by dotswarm: their arguments are internal.
        options = {"merge_init_into_class": is_dataclass(getattr(module, name))}
        entries.append(f"::: {module_name}.{name}\n    options: {options}")
    return "\n\n".join(entries)
