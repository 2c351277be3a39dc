"""Will these wheels load, and do they behave? Nothing here changes one."""
