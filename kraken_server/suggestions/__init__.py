"""Works out what keeps inputs from the rest of the code, and what a person can do about it."""
