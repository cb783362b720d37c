"""The command line: parse options, call the engine, print. Commands import the engine only when they run."""
