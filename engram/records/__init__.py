"""What a store holds, and the text form of each record. No I/O."""
