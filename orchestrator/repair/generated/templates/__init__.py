"""Modules that are copied into wheels. They import nothing of ours, and must suit old Pythons."""
