"""mindgrad in IPython: the extension, its magics, and `explore`."""
