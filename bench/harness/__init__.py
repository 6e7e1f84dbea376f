"""What every measure uses: the engines, fair timing, and the report."""
