"""The store, and the state machine that applies events to it."""
