"""One reader per file format. Each gives Sheets; `detection.py` chooses among them by content."""
