"""Looking at a store from outside: status, doctor, stats, audit, scan, export and the demos."""
