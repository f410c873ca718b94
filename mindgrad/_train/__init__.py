"""The train session: a whole step as one tape, with its checkpoints and exports."""
