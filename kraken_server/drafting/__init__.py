"""Drafts harnesses for a library: reads its headers, tries calls, and keeps the useful ones."""
