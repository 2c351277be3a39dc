"""Zip, wheel, ELF, PE and Mach-O: reading and writing."""
