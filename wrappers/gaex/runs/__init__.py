"""Run folders: settings, logs and checkpoints, and the tools that read them."""
