"""Helpers and small models that the tests of several folders share."""
