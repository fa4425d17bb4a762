"""Writing a template as one self-contained HTML file."""

import os
from typing import Any

import jinja2

from morelli.errors import MorelliError
from morelli.store.files import Store, absolute


def page_file(out: str | os.PathLike[str]) -> Store:
    if not (file := absolute(out)).lower().endswith((".html", ".htm")):
        raise MorelliError(f"Cannot write {file}: its name must end in .html.")
    return Store(file)


def write_page(file: Store, template: str, **values: Any) -> None:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("morelli.reporting"), autoescape=True)
    templates.filters["score"] = lambda value: (
        "–" if value is None or isinstance(value, jinja2.Undefined) else f"{value:.3f}"
    )
    file.write(templates.get_template(template).render(**values).encode())
