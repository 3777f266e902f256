"""Checks coverage reports against llvm-cov, and times them."""
