"""A job's finished records as a table: CSV, xlsx, Parquet or SQLite, by the path's suffix."""

from maskwright.extract.tables.writing import TABLE_SUFFIXES, Record, require_writer, write_table

__all__ = ["TABLE_SUFFIXES", "Record", "require_writer", "write_table"]
