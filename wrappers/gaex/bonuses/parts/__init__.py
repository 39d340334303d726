"""What the bonus cores share."""
