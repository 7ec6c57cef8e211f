"""What the panels share. Written for PythonQt: a Qt property is an attribute, and signals go by signature."""
