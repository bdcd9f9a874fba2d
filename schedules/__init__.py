"""When tasks run: schedules, kicks and the admin API."""
