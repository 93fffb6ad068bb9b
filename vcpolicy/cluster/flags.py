"""Booleans written as text, in the spellings that Go accepts."""

FLAG_WORDS = dict.fromkeys(("true", "True", "TRUE", "t", "T", "1"), True) | dict.fromkeys(
    ("false", "False", "FALSE", "f", "F", "0"), False
)
