"""Where private code becomes public: its keywords, its names, and the names that old pickles use."""
