"""Reading a job's documents from tables, JSON, standard input and folders.

    with closing(read_rows("notes.csv", text_columns=["subject", "body"])) as rows:
        for row in rows:  # a Row, or a BadRow in its place
            ...

`read_rows` raises a problem with the whole input at once, before it returns. `input_files` lists the files that a
source stands for, so that no output replaces one.
"""

from maskwright.extract.inputs.reading import input_files, read_rows
from maskwright.extract.inputs.rows import BadRow, Id, Row

__all__ = ["BadRow", "Id", "Row", "input_files", "read_rows"]
