"""The form that factors every coordinate with every other, and stores its root."""
