"""`report`: one self-contained HTML file about a collection's classifiers."""

import os

import jinja2

from morelli.collection.collection import Collection, column
from morelli.errors import MorelliError
from morelli.evaluation import paper
from morelli.evaluation.scoring import answer_split, split_named
from morelli.models.promotion import answering, main_version
from morelli.progress import say
from morelli.reporting.sections import attribute_section, embedding_section
from morelli.store.files import Store, StoreRoot, absolute
from morelli.store.manifest import Record


class Report(Record):
    file: str


def report(
    model: str | None = None,
    *,
    split: str = "test",
    collection: str | None = None,
    store: StoreRoot = None,
    out: str | os.PathLike[str] = "report.html",
) -> Report:
    """Report on the served classifiers, or on MODEL@VERSION. Reports travel, so private attributes are left out."""
    file, name, opened = absolute(out), split_named(split), Collection.open(collection, store)
    if not file.lower().endswith((".html", ".htm")):
        raise MorelliError(f"Cannot write {file}: its name must end in .html.")
    classifiers = answering(opened, model)
    say("Writing the report")
    public = [attribute for attribute in classifiers if attribute in opened.public_attributes]
    versions = {version.reference: version for version in classifiers.values()}
    answers = {reference: answer_split(version, name) for reference, version in versions.items()}
    scored = [attribute for attribute in public if attribute in answers[classifiers[attribute].reference].scores()]
    unseen = {reference: found.without_copies_in_training().scores() for reference, found in answers.items()}
    is_semart = paper.is_semart(opened)
    templates = jinja2.Environment(loader=jinja2.PackageLoader("morelli.reporting", ""), autoescape=True)
    templates.filters["score"] = lambda value: (
        "–" if value is None or isinstance(value, jinja2.Undefined) else f"{value:.3f}"
    )
    page = templates.get_template("report.html").render(
        collection=opened,
        split=name,
        versions=versions.values(),
        sections=[attribute_section(answers[classifiers[attribute].reference], attribute) for attribute in scored],
        unseen=unseen,
        private=len(classifiers) - len(public),
        embeddings=embedding_section(main_version(opened, model), public),
        best_published=paper.BEST_PUBLISHED if is_semart else None,
        is_reduced=is_semart and max(column(opened.views, "_width")) <= 256,
        reproduction=paper.Reproduction.of(opened),
    )
    Store(file).write(page.encode())
    return Report(file=file)
