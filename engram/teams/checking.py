from engram.teams.verify import verify_stores as verify_stores
