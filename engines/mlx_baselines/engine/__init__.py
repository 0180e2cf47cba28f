"""The library as a lab engine. Unlike the rest of the package, it is private."""
