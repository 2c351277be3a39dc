"""What a run is to do: the project, its jobs and their commands, and the scheduler. Nothing here builds."""
