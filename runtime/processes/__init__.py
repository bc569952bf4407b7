"""The spool: the directory in which a launched program's processes leave their counts, even if killed."""
