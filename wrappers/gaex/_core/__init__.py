"""What every layer needs: checks, state, storage, and moving arrays."""
