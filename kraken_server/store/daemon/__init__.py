"""daemon.db, with a module for each group of its tables. Any thread may call them."""
