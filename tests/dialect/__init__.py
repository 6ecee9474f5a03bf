"""Apple's verdicts on small shaders, given to our front end and to `xcrun metal`."""
