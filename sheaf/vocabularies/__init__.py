"""Standard terms for the types, rights and languages that catalogues spell in many ways."""
