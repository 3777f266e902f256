"""Crash triage, which turns the failing runs that workers report into a list of distinct bugs.

A fault arrives in `queue`, is symbolised in `crash`, replayed in `verify`, matched to a bug in
`dedup` and recorded in `bugs`. Afterwards `minimise` shrinks its input and `sarif` exports it.
"""
