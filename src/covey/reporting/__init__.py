"""What people look at: pictures, videos, plots, tables and the report. Nothing here needs a display."""
