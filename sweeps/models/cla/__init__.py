"""What sweeps need to know of the CLA beyond its parameters."""
