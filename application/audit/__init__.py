"""Reading the record, proving that it is untouched, and looking after it."""
