"""The engine, sharded over workers. Only `ray_crew` knows Ray, and it is imported on demand."""
