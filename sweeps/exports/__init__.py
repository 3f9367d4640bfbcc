"""A sweep's best configs as JSON, and their replay."""
