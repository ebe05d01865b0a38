"""A job that loses nothing: what `maskwright extract` and `maskwright batch` share.

The state is the one record of a job, and the output and the errors file are copied from it in input order. Nothing
here knows how a row is run: a `Runner` is given the rows that have no outcome yet, and reports each as it ends.
"""

from maskwright.extract.job.duplicates import SeenIds
from maskwright.extract.job.job import Job
from maskwright.extract.job.ledger import Summary
from maskwright.extract.job.tasks import Item, Outcome, Report, Runner, Status, Task, digest, json_line, to_json

__all__ = [
    "Item",
    "Job",
    "Outcome",
    "Report",
    "Runner",
    "SeenIds",
    "Status",
    "Summary",
    "Task",
    "digest",
    "json_line",
    "to_json",
]
