"""The sparse control tasks of Houthooft et al. (2016), which the count paper uses."""
