"""What is done with kept originals outside a run: erasure, audit and export."""
