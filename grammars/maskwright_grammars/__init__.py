"""Schemas to token masks."""

from maskwright_grammars.batches import fill_masks
from maskwright_grammars.constraints import (
    Backend,
    Layout,
    clear_cache,
    compile_choice,
    compile_ebnf,
    compile_regex,
    compile_schema,
    validate_document,
)
from maskwright_grammars.errors import SchemaError
from maskwright_grammars.grammar import Grammar, Matcher
from maskwright_grammars.lossless import json_schema
from maskwright_grammars.vocabulary import Vocabulary

__all__ = [
    "Backend",
    "Grammar",
    "Layout",
    "Matcher",
    "SchemaError",
    "Vocabulary",
    "clear_cache",
    "compile_choice",
    "compile_ebnf",
    "compile_regex",
    "compile_schema",
    "fill_masks",
    "json_schema",
    "validate_document",
]
