"""The admin page for the mailmap, which merges the names and addresses of one person."""

from schedules.pages.guard import admin_router

router = admin_router()
