"""Tasks, runs, spiders, the host gate, the manifest and the aligner."""
