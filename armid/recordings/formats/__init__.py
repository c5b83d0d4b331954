"""The readers of file formats. Each turns a file into `Sheet`s of raw columns.

`detection.py` chooses a file's reader from `registry.py`. Text files and worksheets then take these steps:

1. `encoding.py` and `text.py`, or `workbook.py`, turn the file into a `Grid` of lines and cells.
2. `layouts.py` sees whether a known program exported the grid. If none did, `headers.py` finds the header.
3. `rows.py` sorts the samples from comments, notes and damage.
4. `table.py` parses the columns.
"""
