"""A job's rows on a Ray cluster. The driver reads the input and keeps the ledger; the workers only run rows."""

from maskwright.extract.cluster.cluster import Cluster

__all__ = ["Cluster"]
