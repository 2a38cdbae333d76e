"""Rules for operators that may return any one of several results, as a sort with ties may."""
