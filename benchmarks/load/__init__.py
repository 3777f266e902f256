"""The real daemon, under 256 synthetic workers that replay recorded finds."""
