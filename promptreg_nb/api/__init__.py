"""The public interface: every `pr.*` function, and the stage classes that `run.ipynb` uses."""
