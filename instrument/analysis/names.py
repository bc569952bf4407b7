"""The names under which a row's type, package and labels are grouped and shown."""

from ..runtime.profile import Row, type_and_library
from ..runtime.profile.rows import IMPORT_LINK


def type_and_via(row: Row) -> str:
    """Returns the type with the package that the site called, unless the library's name already says it."""
    is_news = row.via and row.via != (row.library or "").partition(".")[0]
    return f"{type_and_library(row)} (via {row.via})" if is_news else type_and_library(row)


def type_name(row: Row) -> str:
    """As `type_and_via`, and with the package that did the allocating, if that is another one."""
    if row.library or row.import_chain or not row.package or row.package == row.via:
        return type_and_via(row)
    return f"{row.type} in {row.package} (via {row.via})"


def package_name(row: Row) -> str:
    """What did the allocating: an import, a C library, a package that the site called, or the site's own."""
    if row.import_chain:
        return row.import_chain.rpartition(IMPORT_LINK)[2].partition(".")[0]
    return (row.library or row.package or row.via or row.module).partition(".")[0] or row.function


def labels_text(row: Row, only: str = "") -> str:
    return ", ".join(f"{key}={value}" for key, value in row.labels if only in ("", key))
