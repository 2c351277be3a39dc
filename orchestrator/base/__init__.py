"""What every room needs: errors, findings, processes and files."""
