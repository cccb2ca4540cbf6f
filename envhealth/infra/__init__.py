"""Files, threads, the database and Redis, made safe to use when they fail or hang."""
