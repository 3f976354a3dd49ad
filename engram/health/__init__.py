"""Looking at a store from outside: status, doctor, audit, scan, export and the demos."""
