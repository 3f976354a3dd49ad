"""Reading notes, chats, guidance files, other stores and proposers' answers, as candidates for memory."""
