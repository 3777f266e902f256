"""The real daemon and manager, under 256 synthetic workers that replay recorded finds."""
