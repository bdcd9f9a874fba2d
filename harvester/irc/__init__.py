"""IRC logs: their lines, their days, and the stretches that become documents."""
