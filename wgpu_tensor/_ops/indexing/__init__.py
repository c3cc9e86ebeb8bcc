"""Reads and writes by position, and the sorts and searches that give positions."""
