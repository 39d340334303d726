"""The chain, Atari and Super Mario Bros, preprocessed as in the GAEX paper."""
