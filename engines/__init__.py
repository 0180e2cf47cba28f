"""What trains: the engine contract, the runtime that jobs report through, and the built-in engines."""
