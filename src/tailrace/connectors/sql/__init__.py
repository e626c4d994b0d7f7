"""What the database connectors share. A dialect subclasses `Session`, `SqlSource` and `SqlSink`."""
