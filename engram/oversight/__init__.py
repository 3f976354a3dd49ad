"""Looking at a store from outside: its trail, its health, what it would publish, a report and the demos."""
