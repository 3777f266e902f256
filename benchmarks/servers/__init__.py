"""Fuzzes real network servers, and compares the emulated socket with a real one."""
