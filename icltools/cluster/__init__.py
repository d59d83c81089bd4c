"""Running a pipeline over chunks, on local workers or on Slurm."""
