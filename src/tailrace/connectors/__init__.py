"""One folder for each connector, and the parts that they share. None imports the engine or pyspark."""
