"""Campaigns. A campaign fuzzes one target over a series of builds."""
