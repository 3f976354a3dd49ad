"""Adding, updating and removing the committed copies of upstream stores."""
