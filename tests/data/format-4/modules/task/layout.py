TARGET = (0.5, -0.25)
