"""Reports on stored campaigns, for both the commands and the API. It may run their targets."""
