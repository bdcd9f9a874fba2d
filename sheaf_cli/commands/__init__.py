"""Each module here adds its commands to the app, and imports its heavy parts only when run."""
