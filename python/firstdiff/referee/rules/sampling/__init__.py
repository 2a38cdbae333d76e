"""Rules for operators that draw random numbers."""
