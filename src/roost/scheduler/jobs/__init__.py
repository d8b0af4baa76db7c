"""Asking for jobs, following them, and giving them back."""
