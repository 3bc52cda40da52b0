"""Episodes as pictures and video. Nothing here needs a display."""
