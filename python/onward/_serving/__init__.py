"""The HTTP server behind `onward serve`. It needs the extra [serve]."""
