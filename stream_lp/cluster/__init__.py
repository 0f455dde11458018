"""The engine, sharded over Ray's workers. Only `ray_crew` knows Ray, and it is imported on demand."""
