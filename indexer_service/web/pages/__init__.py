"""The search pages, and the layout and login that the admin pages share."""
