"""What a store holds: memories, receipts, policies, traces and candidates, with their text forms and schemas."""
