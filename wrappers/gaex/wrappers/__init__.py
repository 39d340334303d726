"""The wrappers for single environments, and what all forms share."""
