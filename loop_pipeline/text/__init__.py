"""Plain functions of English and Japanese text, which import nothing else from this package."""
