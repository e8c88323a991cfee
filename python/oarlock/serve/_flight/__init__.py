"""Arrow Flight SQL, over PyArrow's Flight."""
