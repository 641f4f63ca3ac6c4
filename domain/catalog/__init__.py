"""The catalog's rules: versioned entries, and who may change them."""
