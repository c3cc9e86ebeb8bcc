"""Views, and the functions that move elements without computing."""
