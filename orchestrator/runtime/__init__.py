"""Scripts that we start in other interpreters. They import nothing of ours, and must suit old Pythons."""
