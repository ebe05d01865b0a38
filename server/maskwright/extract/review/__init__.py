"""Whether the values are true: evidence for each field, accuracy against gold labels, and the review page.

    fields = evidence(reply_text, source, schema=json_schema, tokens=[b'{"', ...], logprobs=[...], pages=row.pages)
    # {"/city": {"confidence": 0.93, "span": [61, 66], "page": 2}, "/name": {"confidence": 0.4, "found": False}}

    gold = read_gold(path)  # before the job, since it raises a Failure at a bad file
    scores = accuracy(((row_id, data_text) for ...), gold)  # str(scores) is a table for a terminal

    write_report(path, (Reviewed(row_id, source, data_text, fields) for ...), (Failed(...) for ...), title=, gold=)

Evidence is plain JSON, so it can be stored with a record and read back. `tokens` holds each token's bytes, and
`logprobs` its masked logprob. For a chunk, pass the chunk's text as `source` and its start as `offset`, also to
`Reviewed`. `write_report` reads its iterables once, and keeps a bounded share.
"""

from maskwright.extract.review.fields import Evidence, evidence
from maskwright.extract.review.gold import Accuracy, Gold, accuracy, read_gold
from maskwright.extract.review.report import Failed, Reviewed, write_report

__all__ = ["Accuracy", "Evidence", "Failed", "Gold", "Reviewed", "accuracy", "evidence", "read_gold", "write_report"]
