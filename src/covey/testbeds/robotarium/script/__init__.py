"""The exported script: what is traced for it, the loop that it runs, its parking, and its dry run."""
