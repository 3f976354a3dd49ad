"""What advises: verdicts, hints, classes and lasting sentences. Nothing here does I/O."""
