"""What every part of Sheaf shares: the document, errors, tokens, the data folder."""
