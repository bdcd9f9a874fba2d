"""What every Sheaf server shares: the app, admission control, rate limits and OpenAPI."""
