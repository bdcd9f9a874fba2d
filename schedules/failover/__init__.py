"""Several schedulers with one set of tasks: one leads, and the others stand by."""
